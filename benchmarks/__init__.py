"""Measurements of gpuforest. Run them from the root of a checkout; each has a --help.

python -m benchmarks.compare    time, memory and test error beside other libraries
python -m benchmarks.accuracy   test error beside scikit-learn's exact splits
python -m benchmarks.anomaly    the isolation forest's AUC beside scikit-learn's and the published
python -m benchmarks.breiman    the error table of Breiman's paper
python -m benchmarks.variants   each variant beside the plain forest and its peer
python -m benchmarks.survey_functions  the variants, inspection and plot on unusual shapes
python -m benchmarks.startup    the first fit and predict of a process
python -m benchmarks.command_line  the command line's start, reading, memory and whole commands
python -m benchmarks.grid_search   GridSearchCV beside other libraries, in one process and in two
python -m benchmarks.interrupt     how long Ctrl-C takes to end a job
"""
