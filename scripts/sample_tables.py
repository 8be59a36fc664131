"""scikit-learn's small data sets as CSV files, for the scripts beside this one."""

from pathlib import Path

from sklearn import datasets


def as_csv(name: str, folder: str) -> Path:
    """The target is the column `target`."""
    path = Path(folder, f"{name}.csv")
    getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(path, index=False)
    return path
