"""Downloads, archives and damaged corpora. Every address here is on loopback."""

import dataclasses
import gzip
import hashlib
import io
import stat
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from small_corpora import FOLDERS_06, make_tar, make_zip, place_archives

from textfields import DataError
from textfields.legacy import _corpora, _files, data, datasets
from textfields.legacy._files import download_from_url, extract_archive


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mirror(server, monkeypatch):
    """Moves a corpus's addresses to the server, with the checksums of the files there."""

    def move(name):
        downloads = {}
        for url, checksum in _corpora.CORPORA[name].downloads.items():
            file, kind = url.rpartition("/")[2], "md5" if len(checksum) == 32 else "sha256"
            downloads[f"{server.url}/{file}"] = hashlib.new(kind, server.files[file]).hexdigest()
        corpus = dataclasses.replace(_corpora.CORPORA[name], downloads=downloads)
        monkeypatch.setitem(_corpora.CORPORA, name, corpus)
        if name != "AG_NEWS":
            monkeypatch.setattr(getattr(datasets, name), "_corpus", corpus)
            monkeypatch.setattr(getattr(datasets, name), "urls", list(downloads))
        return getattr(datasets, name)

    return move


def list_files(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if not p.is_dir())


def labeled():
    return data.Field(), data.LabelField()


def test_what_is_absent_is_downloaded_once(mirror, server, tmp_path):
    imdb = mirror("IMDB")
    with ThreadPoolExecutor(3) as ranks:
        loaded = ranks.map(lambda _: imdb.splits(*labeled()), range(3))
    assert [list(map(len, parts)) for parts in loaded] == [[32, 12]] * 3
    assert server.requests == ["aclImdb_v1.tar.gz"]

    multi30k, pair = mirror("Multi30k"), (data.Field(), data.Field())
    assert len(multi30k.splits((".de", ".en"), pair, train=None, validation=None)[0]) == 7
    assert server.requests[1:] == ["mmt16_task1_test.tar.gz"]
    assert list(map(len, multi30k.splits((".de", ".en"), pair))) == [40, 9, 7]
    assert len(mirror("PennTreebank").splits(data.Field())) == 3
    (tmp_path / ".data/train.csv").write_text("some other file\n")
    assert list(map(len, mirror("AG_NEWS")())) == [32, 8]
    assert len(server.requests) == len(set(server.requests)) == 9


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("absent", "404"), ("changed", "another checksum"), ("short", "Incomplete")],
)
def test_a_failed_download_keeps_nothing_and_says_what_to_put_where(
    mirror, server, tmp_path, fault, cause
):
    corpus, content = mirror("WikiText2"), server.files.pop("wikitext-2-v1.zip")
    if fault != "absent":
        server.files["wikitext-2-v1.zip"] = content + b"x" * (fault == "changed")
        server.shortfall = fault == "short"
    advice = r"put it at .*wikitext-2-v1\.zip\. This corpus needs .*wiki\.train\.tokens"
    with pytest.raises(DataError, match=f"{cause}.*{advice}"):
        corpus.splits(data.Field())
    assert list_files(tmp_path) == []
    (tmp_path / ".data/wikitext-2/wikitext-2-v1.zip").write_bytes(content)
    assert len(corpus.splits(data.Field())) == 3 and len(server.requests) == 1


def test_wikitext_is_said_to_be_gone(mirror, server, monkeypatch):
    monkeypatch.setattr("textfields.legacy._corpora._WIKITEXT", server.url)
    corpus = mirror("WikiText2")
    del server.files["wikitext-2-v1.zip"]
    with pytest.raises(DataError, match="reported dead"):
        corpus.splits(data.Field())


def test_corpora_without_a_checksum_are_never_downloaded():
    with pytest.raises(FileNotFoundError, match=r"put http.*PTB\.zip at \.data.sst.trainDev"):
        datasets.SST.splits(*labeled())
    with pytest.raises(FileNotFoundError, match=r"put http.*5500\.label at \.data.trec.train_5500"):
        datasets.TREC.splits(*labeled())


def test_a_program_names_its_own_addresses(server, monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.UDPOS, "urls", [f"{server.url}/en-ud-v2.zip?raw=true"])
    assert len(datasets.UDPOS.splits([("word", data.Field())])[0]) == 24

    class Own(datasets.TranslationDataset):
        name, dirname = "own", ""
        urls = (f"{server.url}/training.tar.gz", (f"{server.url}/validation.tar.gz", "v.tgz"))

    (tmp_path / ".data/own").mkdir()
    (tmp_path / ".data/own/v.tgz").write_bytes(server.files["validation.tar.gz"])
    for _ in range(2):
        assert list(map(len, Own.splits((".de", ".en"), labeled(), test=None))) == [40, 9]
    assert server.requests == ["en-ud-v2.zip", "training.tar.gz"]


def test_download_from_url(server, tmp_path):
    url, content = f"{server.url}/test.csv", server.files["test.csv"]
    path = download_from_url(url, hash_value=hashlib.sha256(content).hexdigest())
    assert path == str(tmp_path / ".data/test.csv")
    (tmp_path / ".data/test.csv").write_text("edited")
    assert download_from_url(url) == path and len(server.requests) == 1
    with pytest.raises(DataError, match="another checksum. Delete it"):
        download_from_url(url, hash_value=hashlib.md5(content).hexdigest(), hash_type="md5")
    download_from_url(url, ".data/test.csv", overwrite=True)
    assert (tmp_path / ".data/test.csv").read_bytes() == content


@pytest.mark.parametrize("pack", [make_tar, make_zip])
def test_extract_archive(pack, tmp_path):
    (tmp_path / "a.bin").write_bytes(pack({"d/b": "new", "./d/a": "1", "empty": ""}))
    (tmp_path / "d").mkdir()
    (tmp_path / "d/b").write_text("mine")
    assert extract_archive("a.bin") == ["d/b", "./d/a", "empty"]
    assert (tmp_path / "d/b").read_text() == "mine"
    extract_archive("a.bin", overwrite=True)
    assert [(tmp_path / name).read_text() for name in ("d/a", "d/b", "empty")] == ["1", "new", ""]
    (tmp_path / "one.txt.gz").write_bytes(gzip.compress(b"text"))
    assert extract_archive(tmp_path / "one.txt.gz", "to") == ["to/one.txt"]
    assert (tmp_path / "to/one.txt").read_text() == "text"


def tar_with(kind):
    entry = tarfile.TarInfo("odd")
    entry.type, entry.linkname = kind, "../outside"
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("fine"))
        archive.addfile(entry)
    return packed.getvalue()


def zip_with_link():
    entry = zipfile.ZipInfo("odd")
    entry.external_attr = stat.S_IFLNK << 16
    return make_zip({"fine": "", entry: "../outside"})


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


SOME = {"fine": "", "text": "".join(map(str, range(500)))}
REFUSED = {
    **{
        f"{pack.__name__} {cause} {number}": (pack({"fine": ""} | files), cause)
        for pack in (make_tar, make_zip)
        for number, (files, cause) in enumerate(
            [
                ({"../outside": "x"}, "outside the target"),
                ({"a/../../outside": "x"}, "outside the target"),
                ({"..\\outside": "x"}, "outside the target"),
                ({"C:outside": "x"}, "outside the target"),
                ({"a/" * 101 + "b": "x"}, "nested more than 100"),
                ({"fine/b": "x"}, "cannot be written"),
                ({"big": "0" * 2**21}, "more than 200 times"),
                (dict.fromkeys("abcde", ""), "more than 5 entries"),
            ]
        )
    },
    "symbolic link": (tar_with(tarfile.SYMTYPE), "a link"),
    "hard link": (tar_with(tarfile.LNKTYPE), "a link"),
    "pipe": (tar_with(tarfile.FIFOTYPE), "special file"),
    "link in a zip": (zip_with_link(), "a link"),
    "gzip of zeros": (gzip.compress(bytes(2**21)), "more than 200 times"),
    "short tar": (make_tar(SOME)[:-200], "cut short"),
    "short zip": (make_zip(SOME)[:-30], "cut short"),
    "tar's checksum": (flip(make_tar(SOME), -6), "damaged"),
    "zip's checksum": (flip(make_zip(SOME), 300), "damaged"),
    "web page": (b"<html>", "no zip, tar or compressed file"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_archive_leaves_nothing(case, tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "MIN_ALLOWANCE", 2**16)
    monkeypatch.setattr(_files, "MAX_ENTRIES", 5)
    (tmp_path / "archive").write_bytes(REFUSED[case][0])
    with pytest.raises(DataError, match=f"^archive: .*{REFUSED[case][1]}"):
        extract_archive("archive", "to")
    assert list_files(tmp_path) == ["archive"] and not any((tmp_path / "to").iterdir())


@pytest.mark.parametrize("pack", [make_tar, make_zip])
def test_an_absolute_path_is_refused(pack, tmp_path):
    (tmp_path / "archive").write_bytes(pack({str(tmp_path / "outside"): "x"}))
    with pytest.raises(DataError, match="outside the target"):
        extract_archive("archive", "to")
    assert list_files(tmp_path) == ["archive"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("ag_news_csv/train.csv", b"Class,Title,Text\n1,a,b\n", "line 1: expected a class number"),
        ("ag_news_csv/train.csv", b"1,a,b\n2;c;d\n", "line 2: expected a class number"),
        ("sst/trees/train.txt", b"(2 a)\n(2 (3 b)\n", "line 2: .* is no tree"),
        ("sst/trees/train.txt", b"(7 a)\n", "line 1: .* labels from 0 to 4"),
        ("trec/train_5500.label", b"NUM:date a\nLOC:city caf\xe9\n", "line 2: expected UTF-8"),
        ("trec/train_5500.label", b"label text\n", "line 1: expected UTF-8"),
    ],
)
def test_a_damaged_corpus_names_the_line(tmp_path, file, content, message):
    (path := tmp_path / ".data" / file).parent.mkdir(parents=True)
    path.write_bytes(content)
    corpus = getattr(datasets, file.partition("/")[0].removesuffix("_csv").upper())
    with pytest.raises(DataError, match=message):
        corpus() if "news" in file else corpus(path, *labeled())


def test_only_the_stray_byte_of_trec_is_a_space(tmp_path):
    (tmp_path / "questions").write_bytes("LOC:city 🙂 sister".encode() + b"\xf0city\r\n\n")
    assert datasets.TREC("questions", *labeled())[0].text == ["🙂", "sister", "city"]


def test_reviews_are_never_lost_silently(tmp_path):
    place_archives(tmp_path / "[a]", {"imdb": FOLDERS_06["imdb"]})
    train = tmp_path / datasets.IMDB.download("[a]") / "train"
    (train / "pos/extra.txt").write_text("one\ntwo\n")
    with pytest.warns(UserWarning, match="only a review's first line"):
        assert len(datasets.IMDB(train, *labeled())) == 33
    (train / "pos/extra.txt").write_bytes(b"caf\xe9")
    with pytest.raises(DataError, match=r"extra\.txt is not UTF-8"):
        datasets.IMDB(train, *labeled())
    with pytest.raises(FileNotFoundError, match="no reviews in"):
        datasets.IMDB(train / "pos", *labeled())
