"""The command line, called in this process."""

import bz2
import codecs
import gzip
import io
import json
import shlex
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from helpers import built

import textfields as tf
from textfields._cli import main
from textfields._io import text as text_rules
from textfields._serialization import tensorfile
from textfields._serialization.state import State, flatten
from textfields._utils import registry

CSV = 'text,label\nA fine café,pos\n"Dull, slow",neg\nfine again,pos\n'
ROWS = [("A fine café", "pos"), ("Dull, slow", "neg"), ("fine again", "pos")]
TOML = """
[build]
min_freq = 2
[fields.text]
tokenize = "words"
pad_token = false
normalize = [{ name = "replace", args = { pattern = "é", replacement = "e" } }]
build = { min_freq = 1 }
[fields.again]
same_as = "text"
column = "text"
[fields.y]
kind = "LabelField"
column = "label"
"""


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def values(self):
        assert (self.status, self.err) == (0, "")
        return [json.loads(line) for line in self.out.splitlines()]


class Trickle(io.BytesIO):
    """A pipe that delivers a byte at a time."""

    def readinto(self, buffer):
        return super().readinto(memoryview(buffer)[:1])


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(CSV, "utf-8")
    built(tf.Field(), "a a a b b é").save("field.pt")
    built(tf.Schema(text=tf.Field(), label=tf.LabelField()), *ROWS).save("schema.pt")

    def run(line, stdin=b"", pipe=io.BytesIO):
        content = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(pipe(content))))
        return Result(main(shlex.split(line)), *capsys.readouterr())

    return run


def test_help_and_version(cli):
    for name in ("build", "encode", "decode", "inspect", "diff", "convert", "report"):
        status, out, _ = cli(f"{name} --help")
        assert status == 0 and f"textfields {name} " in out.partition("examples:")[2]
        assert name in cli("--help").out
    assert f"backend: {tf.backend()}" in cli("--version").out


def test_build_by_flags_is_the_librarys(cli):
    flags = "--tokenize words --lower --eos-token $ --max-length 9 --max-size 3 --special X"
    result = cli(f"build --column text {flags} rows.csv --label label -o out.pt --json")
    field = tf.Field("words", lower=True, eos_token="$", max_length=9)
    expected = built(
        tf.Schema(text=field, label=tf.LabelField()), *ROWS, max_size=3, specials=["X"]
    )
    assert result.values[0][""]["fingerprint"] == expected.fingerprint
    assert repr(tf.Schema.load("out.pt")) == repr(expected)


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.de", b"b a\nb\n", ""),
        ("-", b"b a\nb\n", ""),
        ("-", b'{"t": "b a"}\n{"t": "b"}', "--column t"),
        ("-", b"t\nb a\nb\n", "--format csv"),
        ("a.JSONL.gz", gzip.compress(b'{"u": {"t": "b a b"}}', mtime=0), "--column u.t"),
        ("a.txt", b"x\ny\nb a b|\xe9\n", "--format csv --columns t,u --column t --skip 2 "
         "--delimiter '|' --encoding cp1252"),
        ("a.tsv", b't\tu\n"b a b"\t1\n', r"--column t --quoting yes --delimiter '\t'"),
        ("a.conll", b"1 b\n2 a\n3 b\n", "--columns w=1 --tokenize none"),
    ],
)  # fmt: skip
def test_build_reads_each_format(cli, name, content, flags):
    Path(name).write_bytes(content)
    assert cli(f"build {name} {flags} -o out.pt", content).err == ""
    assert dict(tf.Field.load("out.pt").vocab.counts) == {"<unk>": 0, "<pad>": 0, "b": 2, "a": 1}


def test_build_shared_subwords_from_parallel_files(cli):
    Path("de").write_text("AB ba\n")
    Path("en").write_text("ab\n")
    data = "src=de trg=en --format parallel"
    assert cli(f"build {data} --column src --column trg --subwords 6 --lower -o out.pt").status == 0
    schema = tf.Schema.load("out.pt")
    assert schema["src"] is schema["trg"] and len(schema["src"].vocab) == 6
    assert "sentencepiece, 6 ids" in cli("inspect out.pt").out
    assert cli("decode out.pt", cli(f"encode out.pt {data}").out).values == [
        {"src": "ab ba", "trg": "ab"}
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", ["toml", "json"])
def test_build_by_config(cli, suffix, encoding):
    content = (
        TOML if suffix == "toml" else json.dumps(tomllib.loads(TOML), indent=1, sort_keys=True)
    )
    Path(f"c.{suffix}").write_text(content, encoding, newline="\r\n")
    assert cli(f"build rows.csv --config c.{suffix} -o out.pt").err == ""
    step = tf.Step("replace", pattern="é", replacement="e")
    field = tf.Field("words", pad_token=None, normalize=step)
    expected = tf.Schema(text=field, again=("text", field), y=("label", tf.LabelField()))
    expected.build_vocab(tf.read_csv("rows.csv"))
    assert tf.Schema.load("out.pt").fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"feilds": {}}', "no option 'feilds'. Did you mean 'fields'"),
        ('{"fields": {"t": {"lowr": true}}}', "the field 't': Field has no option 'lowr'"),
        ('{"fields": {"t": {"build": {"min_frq": 1}}}}', "Did you mean 'min_freq'"),
        ('{"fields": {"t": {}}, "build": {"executor": 1}}', "no option 'executor'"),
        ('{"fields": {"t": {"same_as": "u"}}}', "same_as must be"),
        ('{"field": {"lower": "false"}}', "lower must be True or False"),
        ('{"field": {"max_length": 0}}', "config: max_length must be"),
        ('{"field": {"lower": true, "lower": false}}', "'lower' is there twice"),
        ('{"field": {"kind": "Label"}}', "no kind of field"),
        ('{"field": {"kind": "SubwordField"}}', "vocab_size"),
        ('{"field": []}', "must be a table"),
        ('{"field": {},}', "not valid JSON"),
        pytest.param('{"a":' * 100_000, "nested too deeply", id="deep"),
        ("field = yes", "not valid TOML"),
        ("{}", "either 'field'"),
        ("", "is empty"),
        ("[field]\nlower =\xa0true", "That line is 'lower =\\xa0true'"),
        ('{\n// a remark\n"field": {}}', "JSON has no comments"),
    ],
)
def test_bad_configs(cli, config, message):
    Path("config").write_text(config, "utf-8")
    status, _, err = cli("build rows.csv --config config -o out.pt")
    assert status == 2 and err.startswith("textfields: error: config") and message in err


@pytest.mark.parametrize("pipe", [io.BytesIO, Trickle])
@pytest.mark.parametrize(
    "content",
    [
        "a é\n\nb\x85x\n".encode(),
        "a é\r\n\r\nb\rx".encode(),
        "a é\r\rb x\r".encode(),
        codecs.BOM_UTF8 + "a é\n\nb x".encode(),
        "a é\r\n\r\nb x\r\n".encode("utf-16"),
        "a é\n\nb x\n".encode("utf-32"),
        pytest.param(gzip.compress("a é\n\nb x\n".encode()), id="gzip"),
        pytest.param(bz2.compress("a é\n\nb x\n".encode("utf-16")), id="bz2"),
    ],
)
def test_encode_gives_a_line_for_each_line(cli, content, pipe):
    assert cli("encode field.pt", content, pipe).values == [[2, 4], [], [3, 0]]


def test_encode_rows_and_single_fields(cli):
    expected = tf.Schema.load("schema.pt")["text"].numericalize("fine again").tolist()
    assert cli("encode schema.pt rows.csv").values[2] == {"text": expected, "label": 1}
    assert cli("encode schema.pt --only text", '\n{"text": "fine again"}').values == [
        {"text": expected}
    ]
    assert cli("encode schema.pt --field text", "fine again").values == [expected]
    assert cli("encode schema.pt --field text --column text rows.csv").values[2] == expected
    assert cli("decode schema.pt --field label", "1\n0\n").out == "pos\nneg\n"
    assert cli("encode field.pt --format jsonl", '"a\\nb"').values == [[2, 3]]
    assert cli("encode field.pt").values == []


def test_every_kind_there_and_back(cli):
    schema = tf.Schema(
        words=tf.Field(eos_token="$", batch_first=False),
        chars=tf.CharField(follows="words", batch_first=False),
        tags=tf.TagField(follows="words", batch_first=False),
        bag=("words", tf.BagField()),
        pair=(("words", "words"), tf.SubwordField(vocab_size=6, eos_token="</s>", pairs=True)),
        topics=tf.MultiLabelField(),
        score=tf.NumberField(),
        pose=tf.ArrayField(),
        id=tf.RawField(),
    )
    row = {"words": "ab a", "tags": ["V", "N"], "topics": ["x", "y"], "score": 0.5}
    row |= {"pose": [[1, 2]], "id": {"k": None}}
    built(schema, row).save("all.pt")
    encoded = cli("encode all.pt", json.dumps(row))
    pair = schema.process([row])["pair"]
    assert encoded.values == [
        row
        | {"words": [4, 3, 2], "chars": [[2, 3], [2], []], "tags": [1, 0, -100], "bag": [2, 1]}
        | {"pair": {"ids": pair.ids[0].tolist(), "type_ids": pair.type_ids[0].tolist()}}
        | {"topics": [0, 1]}
    ]
    assert cli("decode all.pt", encoded.out).values == [
        row | {"chars": ["ab", "a", ""], "bag": "ab a", "pair": "ab a ab a"}
    ]


def test_tokens_stay_on_their_line_and_off_the_terminal(cli):
    tokens = ["<unk>", "<pad>", "a\nb", "\x9b\u202e\ud800"]
    tf.Field(None, vocab=tokens).save("odd.pt")
    assert cli("decode odd.pt", "[2]\n[]\n").out == "a\\nb\n\n"
    assert cli("decode odd.pt --json", "[2]\n[3]").values == tokens[2:]
    for line in ("inspect odd.pt", "inspect odd.pt --json", "diff field.pt odd.pt"):
        assert cli(line).out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("", "", "required: COMMAND. See: textfields --help"),
        ("encode field.pt --fromat csv", "", "See: textfields encode --help"),
        ("encode nope.pt", "", "nope.pt: No such file"),
        ("encode field.pt 'no\x1b\npe'", "", "no\\x1b pe: No such file"),
        ("encode field.pt .", "", "Is a directory"),
        ("inspect rows.csv", "", "rows.csv: This is neither"),
        ("encode field.pt", b"a\n" * 5000 + b"\xe9", "stdin, line 5001: the bytes"),
        ("encode field.pt", b"\xe9\n", "such as --encoding cp1252 for"),
        ("encode field.pt --encoding nope", "", "--encoding must name"),
        ("encode field.pt", gzip.compress(b"a\n" * 99)[:12], "damaged or cut short"),
        ("encode field.pt rows.csv", "", "with --column, from 'text', 'label'"),
        ("encode field.pt --skip 1", "", "--skip is not for the format lines"),
        ("encode field.pt --field text", "", "Leave out --field"),
        ("encode schema.pt --field txt", "", "Did you mean 'text'"),
        ("encode schema.pt", '\n\n{"text": "a"}', "stdin, line 3: there is no column 'label'"),
        (
            "encode schema.pt",
            '{"text": "a"}',
            "To do without one, pass --only. A file with no header needs --columns.",
        ),
        ("encode schema.pt", '{"text": "", "label": "x skip=1"}', "'x skip=1' is not a known"),
        ("encode schema.pt", '["a", "pos"]', "line 1: a schema reads JSON objects"),
        ("encode schema.pt", "[\n{}\n]", "as jq -c '.[]' does"),
        ("report schema.pt", CSV, "For CSV, use --format csv."),
        ("build --subwords 900 -o x.pt", "ab", "too little text for --subwords 900"),
        ("encode schema.pt", "plain text", "line 1: 'plain text' is not JSON"),
        ("decode field.pt", "[2]\n\n[99]", "stdin, line 3: The id 99 is not"),
        ("decode field.pt", "[true]", "line 1: expected a list of ids"),
        ("decode field.pt", "[" * 100_000, "nested too deeply"),
        ("decode schema.pt", '{"txt": [1]}', "line 1: The schema has no output 'txt'"),
        ("build rows.csv --column text -o rows.csv", "", "also an input"),
        ("build rows.csv --column text -o .", "", "is a folder"),
        ("build rows.csv --label label -o x.pt", "", "needs the text's --column"),
        ("build --max-length 0 -o x.pt", "", "--max-length must be"),
        (
            "build --column t --label y --max-length 0 -o x.pt",
            "",
            "field 't': --max-length must be",
        ),
        ("build --bos-token a --eos-token b --max-length 1 -o x.pt", "", "--max-length counts"),
        ("build --tokenize none -o x.pt", "a b", "With --tokenize none, text must be split"),
        ("build --subwords 0 -o x.pt", "", "--subwords must be"),
        ("build --subwords 1 -o x.pt", "ab", "--subwords counts"),
        ("build --subwords 4 -o x.pt", "abcdefg", "--subwords 4 has no"),
        ("build --format jsonl -o x.pt", '{"t": ["a"]}', "pass --tokenize none."),
        ("build --format csv --delimiter ab -o x.pt", "a", "--delimiter must be"),
        (
            "build --format csv --columns a,a -o x.pt",
            "a",
            "--columns must be distinct names, such as t",
        ),
        ("build --format csv -o x.pt", "a,a\n1,2\n", "with --columns, adding --skip 1 if"),
        ("build --format csv --column a -o x.pt", 'a,b\n"1"x,2\n', "pass --quoting no."),
        ("report field.pt", "", "got no rows. Is the file empty?"),
        ("build --subwords 9 --min-freq 2 -o x.pt", "", "--min-freq is for words"),
        ("build --config c.toml --lower -o x.pt", "", "--lower cannot go with --config"),
        ("build --tokenize wrds -o x.pt", "", "Did you mean 'words'"),
        ("build --import no_such_module -o x.pt", "", "--import 'no_such_module' raised"),
        ("build --format tsv --column t -o x.pt", 't\tu\n"a\tA\nb"\tB\n', "--quoting yes if"),
        ("build -o x.pt", "", "got no rows. Is the file empty?"),
        ("report field.pt --batch-size 0", "a", "--batch-size must be"),
        ("diff field.pt nope.pt", "", "nope.pt: No such file"),
        ("convert nope.pt -o x.pt", "", "nope.pt"),
    ],
    ids=lambda value: ascii(value)[:40] if isinstance(value, str) else None,
)
def test_an_error_is_one_line(cli, line, stdin, message):
    status, _, err = cli(line, stdin)
    assert status == 2 and message in err
    assert err.startswith("textfields: error: ") and err[:-1].isprintable()
    assert Path("rows.csv").read_text("utf-8") == CSV and not Path("x.pt").exists()


def test_a_line_has_a_limit(cli, monkeypatch):
    monkeypatch.setattr(text_rules, "MAX_RECORD", 10)
    assert "line 2: this row is longer" in cli("encode field.pt", "a\n" + "b" * 11, Trickle).err


def test_a_warning_is_one_line_with_reworded_advice(cli):
    Path("vocab.txt").write_text("a\nb\n")
    status, _, err = cli("convert vocab.txt --tokenize words -o out.pt")
    assert status == 0 and err.startswith("textfields: warning: ") and err.count("\n") == 1
    assert "was not used" in err and "In Python: To change one" in err


def test_unregistered_steps(cli, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    Path("cli_steps.py").write_text(
        "import textfields\n@textfields.register('cli.cut')\ndef cut(text): return text.split('-')"
    )
    assert cli("build --import cli_steps --tokenize cli.cut -o own.pt", "a-b").status == 0
    del registry._entries["cli.cut"], sys.modules["cli_steps"]
    found = cli("inspect own.pt --json").values[0][""]
    assert (found["pipeline"][0]["name"], found["modules"]) == ("cli.cut", ["cli_steps"])
    assert "'cli.cut'" in cli("diff field.pt own.pt").out
    assert "with --import" in cli("encode own.pt", "b-a").err
    assert cli("encode own.pt --import cli_steps", "b-a").values == [[3, 2]]
    del sys.modules["cli_steps"]


def test_a_changed_step_names_the_flag(cli, monkeypatch):
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    separator = "-"

    @tf.register("cli.changes", probes=["a-b"])
    def split(text):
        return text.split(separator)

    built(tf.Field(split), "a-b").save("own.pt")
    separator = "+"
    assert cli("encode own.pt", "a+b").err.endswith("or load with --no-verify.\n")
    assert cli("encode own.pt --no-verify", "a+b").values == [[2, 3]]


def test_inspect_every_kind_of_file(cli):
    schema, table = tf.Schema.load("schema.pt"), tf.Vectors(["a"], [[1, 2]])
    schema.cache(ROWS, "rows.cache")
    table.save("table.safetensors")
    schema["text"].vocab.save("vocab.pt")
    torch.save(schema, "object.pt")
    for name, expected in {
        "rows.cache": "rows         3",
        "table.safetensors": "2 dimensions",
        "vocab.pt": "8: '<unk>', '<pad>', 'fine'",
        "object.pt": schema.fingerprint,
        "field.pt --tokens 3": "5: '<unk>', '<pad>', 'a', ...",
    }.items():
        assert expected in cli(f"inspect {name}").out
    for name in ("rows.cache", "table.safetensors", "vocab.pt"):
        assert cli(f"diff {name} {name}") == (0, "", "")
        assert "a field or a schema is needed" in cli(f"encode {name}").err


def test_inspect_notices_damage_and_nonsense(cli):
    Path("odd").write_bytes(tensorfile.dumps(flatten(State("Schema", {"columns": 5}))))
    content = bytearray(
        tensorfile.dumps(flatten(State("Any", arrays={"x": torch.ones(9).numpy()})))
    )
    content[content.index(b"\x80\x3f")] ^= 1
    Path("flipped").write_bytes(content)
    assert "do not fit together" in cli("inspect odd").err
    assert "does not match its checksum" in cli("inspect flipped").err


def test_a_checkpoint_with_several(cli):
    things = {"one": tf.Field.load("field.pt"), "two": tf.Schema.load("schema.pt")}
    models = {key: tf.attach(torch.nn.Linear(1, 1), thing) for key, thing in things.items()}
    torch.save({key: model.state_dict() for key, model in models.items()}, "both.pt")
    assert list(cli("inspect both.pt --json").values[0]) == ["one", "two"]
    assert "--key, from 'one', 'two'" in cli("encode both.pt").err
    assert cli("encode both.pt --key one", "b").values == [[3]]
    assert [
        cli(f"diff both.pt schema.pt {key}").status for key in ("--key two", "--key one", "")
    ] == [*(0, 1, 2)]


def test_diff_counts_the_ids_that_moved(cli):
    built(tf.Field(lower=True), "b b b a a z").save("new.pt")
    status, out, _ = cli("diff field.pt new.pt")
    assert status == 1 and "'lower' was the default" in out
    ids = json.loads(cli("diff field.pt new.pt --json").out)["ids"]
    assert ids == {"": {"kept": 2, "moved": 2, "gone": 1, "new": 1}}
    built(tf.Schema(text=tf.Field(), label=tf.LabelField()), *ROWS, ("", "ok")).save("new.pt")
    assert "ids of label: 1 kept, 1 moved, 0 gone, 1 new" in cli("diff schema.pt new.pt").out


def test_diff_mentions_what_the_fingerprint_leaves_out(cli):
    tf.Field.load("field.pt").replace(max_length=2).save("cut.safetensors")
    assert cli("diff field.pt cut.safetensors") == (
        0,
        "outside the fingerprint: 'max_length' was the default, and is 2\n",
        "",
    )


def test_convert(cli):
    Path("dict.txt").write_text("the 9\ncat 4\n")
    assert "--format" in cli("convert dict.txt -o vocab.pt").err
    assert cli("convert dict.txt --format fairseq -o vocab.pt").status == 0
    assert tf.Vocab.load("vocab.pt").itos[3:] == ("<unk>", "the", "cat")


def test_convert_keeps_places_inside_the_folder(cli):
    data = pytest.importorskip("torchtext.data")
    field = data.Field()
    field.build_vocab([["b", "a", "b"]])
    torch.save({"../src": field, "SRC": field}, "old.pt")
    assert "choose one with --key" in cli("convert old.pt -o one.pt").err
    assert cli("convert old.pt -o new").status == 0
    assert {path.name for path in Path("new").iterdir()} == {"src.safetensors", "SRC-2.safetensors"}
    assert cli("encode new/src.safetensors", "a b").values == [[3, 2]]


def test_report(cli):
    pytest.importorskip("matplotlib")
    expected = tf.report(tf.Schema.load("schema.pt"), tf.read_csv("rows.csv"), batch_size=2)
    assert cli("report schema.pt rows.csv --batch-size 2 --json").values == [expected.to_dict()]
    assert cli("report schema.pt --format csv --batch-size 2 -o r.html", CSV).out == f"{expected}\n"
    assert "Class balance" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("build rows.csv --column text", "out.pt"),
        ("build rows.csv --column text", "out.safetensors"),
        ("convert vocab.txt", "out.pt"),
        ("report schema.pt rows.csv", "out.html"),
    ],
)
def test_only_our_own_output_is_replaced_without_force(cli, command, target):
    if target == "out.html":
        pytest.importorskip("matplotlib")
    Path("vocab.txt").write_text("a\nb\n")
    Path(target).write_text(CSV, "utf-8")
    status, _, err = cli(f"{command} -o {target}")
    assert status == 2 and "--force" in err and Path(target).read_text("utf-8") == CSV
    for flag in ("--force", ""):
        assert cli(f"{command} -o {target} {flag}")[::2] == (0, "")


def test_a_checkpoint_is_not_replaced(cli):
    tf.attach(model := torch.nn.Linear(2, 2), tf.Field.load("field.pt"))
    torch.save(model.state_dict(), "model.pt")
    assert "--force" in cli("build -o model.pt", "a").err
    assert "also an input" in cli("build rows.csv -o rows.csv --force").err


REPLACE = '[field]\nnormalize = [{ name = "replace", args = { pattern = %s, replacement = "x" } }]'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.toml", REPLACE % r'"\bfilm\b"', "single quotes"),
        ("c.json", r'{"field": {"bos_token": "\b"}}', r"Write \\b"),
        ("c.yaml", "field:\n  lower: true\n", "YAML is not read"),
        ("c.toml", "[field]\nmin_freq = 2", "'min_freq' is an option for building"),
        ("c.toml", "[fields.text]\nmax_size = 2", "under 'build'"),
        ("c.toml", "min_freq = 2\n[field]", "under 'build'"),
    ],
)
def test_a_config_is_refused_with_the_true_cause(cli, name, content, message):
    Path(name).write_text(content)
    status, _, err = cli(f"build --config {name} -o out.pt", "a film")
    assert status == 2 and message in err


@pytest.mark.parametrize("pattern", [r"'\bfilm\b'", r'"\\bfilm\\b"', r'"film\u0008?"'])
def test_a_word_boundary_in_a_config(cli, pattern):
    Path("c.toml").write_text(REPLACE % pattern + "\n[build]\nmin_freq = 1")
    assert cli("build --config c.toml -o out.pt", "a film")[::2] == (0, "")
    assert "x" in tf.Field.load("out.pt").vocab


def test_streamed_lines_are_refused_as_a_file_would_be(cli):
    assert "end with CR" in cli("encode field.pt", "a\rb\ra\n").err
    assert "lfs pull" in cli("encode field.pt", "version https://git-lfs.github.com/spec/v1\n").err
    assert len(cli("encode field.pt", "a\rb\na\n").values) == 2
