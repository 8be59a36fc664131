# @package problem
# The settings that say what a table is, for problem=table and problem=tune.
path: null       # CSV or TSV, perhaps gzipped; Parquet; or xlsx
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

missing: []      # more words or numbers that stand for no value
decimal: null    # "." or ","; null: as the file shows
day_first: null  # whether 01/02/2024 is in February; null: as the file shows
sheet: null      # of a workbook
header: null     # whether a row names the columns; null: as the file shows
names: []        # of the columns, where no header has them; without these they are 1, 2, 3, ...
legacy: false    # read, sample and judge rows by the rules of 0.1.0, as the runs that it stored do

extra: []        # columns to hand to a metric of your own, which are not inputs
maximise: null   # for a metric of your own that does not declare it
