import gzip
from pathlib import Path

import pytest
import torch
from everything import write_idx

import gaevo


def test_it_learns_and_gzip_changes_nothing(evolve):
    folder = write_idx(Path("images"))
    plain = evolve({"name": "mnist", "path": folder}, population=64, generations=60)
    images = torch.full((3, 4, 4), 50.0)
    images[[0, 1, 2], [0, 1, 2]] = 200
    assert plain.objective > 0.95 and gaevo.load(plain.run_dir)(images).argmax(1).tolist() == [0, 1, 2]
    for path in list(folder.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert torch.equal(evolve({"name": "mnist", "path": folder}, population=64, generations=60).genome, plain.genome)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "must be a folder with train-images"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "cut short"),
        (lambda path: path.write_bytes(gzip.compress(path.read_bytes())[:-9]), "cannot read"),
        (lambda path: path.write_text("<html>Not found</html>"), "not an IDX file"),
    ],
)
def test_a_bad_file_is_named(evolve, damage, message):
    damage(write_idx(Path("images")) / "train-images-idx3-ubyte")
    with pytest.raises(gaevo.GaevoError, match=message):
        evolve({"name": "mnist", "path": "images"})
