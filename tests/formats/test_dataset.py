import pytest

from gaitway_models.dataset import Dataset, write_entry, written_whole
from gaitway_models.errors import GaitwayError
from tests.training.toy import toy_sequence


def test_entries_are_sorted_and_litter_is_passed_over(tmp_path):
    for subject in ("b", "007", "Zoë 1"):
        entry = write_entry(tmp_path, subject, "nm", "0.5", toy_sequence(0, 0))
    for litter in ("b/nm/._0.npz", "b/nm/notes.txt", "b/list.npz", "README"):
        (tmp_path / litter).touch()
    assert [each.name for each in Dataset(tmp_path).entries] == ["007/nm/0.5", "Zoë 1/nm/0.5", "b/nm/0.5"]
    assert entry.load().digest() == toy_sequence(0, 0).digest()


@pytest.mark.parametrize("name", ["", "..", ".hidden", "a/b", "a\\b"])
def test_a_name_cannot_leave_the_dataset(tmp_path, name):
    with pytest.raises(GaitwayError, match="cannot name"):
        write_entry(tmp_path, name, "nm", "0", toy_sequence(0, 0))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), written_whole(tmp_path / "file") as stream:
        stream.write(b"new")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_export_that_is_still_packed_says_so(tmp_path):
    (tmp_path / "study.zip").touch()
    with pytest.raises(GaitwayError, match="unpack"):
        Dataset(tmp_path / "study.zip")


def test_faults_name_their_place(tmp_path):
    with pytest.raises(GaitwayError, match="gaitway data import"):
        Dataset(tmp_path)
    entry = write_entry(tmp_path, "a", "b", "c", toy_sequence(0, 0))
    entry.path.write_text("cut")
    with pytest.raises(GaitwayError, match=r"a/b/c\.npz"):
        entry.load()
