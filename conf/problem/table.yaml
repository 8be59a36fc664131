# @package _global_
# Predict a column of your own table: problem.path=FILE problem.target=COLUMN.
defaults:
  - override /model: mlp
  - override /algorithm: low_rank_es

problem:
  _target_: gaevo.problems.table.Table
  path: null       # CSV, TSV, Parquet or xlsx
  data: null       # or from Python: a DataFrame, or (inputs, targets)
  target: null
  task: null       # classification or regression; null: infer it

  ignore: []       # columns to leave out
  numeric: []      # columns that are numbers, whatever they look like
  categorical: []  # columns that are categories, in which only an empty cell is missing

  validation: 0.15 # a share of the rows
  test: 0.2        # a share of the rows, or a file or data of their own
  time: null       # split by this column: the latest rows are the test
  group: null      # or by this one: rows of one group stay together
  split_seed: 0

  metric: null     # null: a smooth loss steers, and accuracy or squared error picks the champion
  maximise: null   # for a metric of your own that does not declare it
  extra: []        # columns to hand to that metric, which are not inputs
  batch: 64
  smoothing: 0.1   # of the labels, in the smooth loss

  missing: []      # more words that stand for no value
  decimal: null    # "." or ","; null: as the file shows
  day_first: null  # whether 01/02/2024 is in February; null: as the file shows
  sheet: null      # of a workbook

generations: 1500
