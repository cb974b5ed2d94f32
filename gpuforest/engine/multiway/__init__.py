"""The grower of ID3 and C4.5, whose nodes have many branches and hold fractions of rows."""
