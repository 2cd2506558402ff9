"""`read_folder`."""

import pickle
import shutil

import pytest

import textfields as tf

FILES = {"pos/b.txt": "fine\nfilm", "pos/a.txt": "né", "neg/z": "dull", "neg/empty.txt": ""}
ROWS = [{"text": FILES[name], "label": name[:3]} for name in sorted(FILES)]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def test_rows_are_sorted_and_index_like_any_reader(tmp_path):
    rows = tf.read_folder(write(tmp_path, FILES))
    assert list(rows) == ROWS and len(rows) == 4 and rows[-1] == ROWS[-1] and rows[::2] == ROWS[::2]
    assert list(rows.column("label")) == ["neg", "neg", "pos", "pos"]
    assert list(pickle.loads(pickle.dumps(rows))) == ROWS
    assert sorted(map(len, tf.split(rows, [2, 2], stratify="label"))) == [2, 2]
    with pytest.raises(tf.DataError, match=r"pos/a\.txt, column 'label': 'pos' is not a known"):
        tf.Schema(label=tf.LabelField(["neg"])).cache(rows)


def test_hidden_and_loose_files_are_ignored(tmp_path):
    extra = [".git/HEAD", "README", "pos/.DS_Store", "pos/._a.txt", "pos/.ipynb_checkpoints/a.txt"]
    extra += ["neg/Thumbs.db", "neg/desktop.ini", "__MACOSX/pos/a"]
    assert list(tf.read_folder(write(tmp_path, FILES | dict.fromkeys(extra, b"\xff")))) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_text_does_not_depend_on_the_editor(tmp_path, encoding, end):
    files = {name: f"{text}\n".replace("\n", end).encode(encoding) for name, text in FILES.items()}
    assert list(tf.read_folder(write(tmp_path, files))) == ROWS


def test_faults_are_named(tmp_path):
    write(tmp_path / "train", FILES | {"pos/a.txt": "x\nné".encode("cp1252")})
    with pytest.raises(tf.DataError, match=r"pos/a\.txt, line 2.*cp1252"):
        tf.read_folder(tmp_path / "train")
    assert tf.read_folder(tmp_path / "train", encoding="cp1252")[2]["text"] == "x\nné"
    for path, cause in [
        ("", "train/neg is not a file"),
        ("train/pos", "no folder with files"),
        ("train/neg/z", "cannot be listed"),
        ("absent", "cannot be listed"),
    ]:
        with pytest.raises(tf.DataError, match=f"{cause}.*a folder for each class"):
            tf.read_folder(tmp_path / path)


def test_a_changed_file_is_an_error(tmp_path):
    rows = tf.read_folder(write(tmp_path, FILES))
    write(tmp_path, {"neg/z": "good"})
    with pytest.raises(tf.DataError, match="neg/z has changed"):
        rows[1]


def test_a_cache_is_reused_until_a_text_or_a_label_changes(tmp_path):
    root, path = write(tmp_path / "first", FILES), tmp_path / "cache"
    schema = tf.Schema(text=tf.RawField(), label=tf.RawField())

    def cache(root):
        batch = schema.process(schema.cache(tf.read_folder(root), path))
        return batch["text"][1], batch["label"][1], path.stat().st_mtime_ns

    assert cache(root) == cache(shutil.copytree(root, tmp_path / "copy"))
    assert cache(write(root, {"neg/z": "good"}))[:2] == ("good", "neg")
    (root / "neg").rename(root / "bad")
    assert cache(root)[:2] == ("good", "bad")


def test_large_folders_are_read_in_parts(tmp_path):
    files = {f"{'ab'[n % 2]}/{n}": f"w{n} " * 100_000 for n in range(9)}
    rows = tf.read_folder(write(tmp_path, files))
    field = tf.Field()
    field.build_vocab(rows.column("text"))
    assert len(rows._parts(2**20)) == 3
    assert [field.vocab.counts[f"w{n}"] for n in range(9)] == [100_000] * 9
