"""The readers of text files, plain and compressed. All ways to a row must give the same row."""

import pickle

from inputs import COMPRESSORS, Choices, only_our_errors, packed, written

import textfields as tf

CSV = 'text,label\r\n"a, ""b""\nc",1\r\nd é,2\r\n'
TSV = 'a\t1\n"b"\t2\n'
CONLLU = "# id = 1\n1-2\tab" + "\t_" * 8 + "\n1\ta\ta\tX\t_\t_\t0\troot\t_\t_\n\n"
READERS = [
    (tf.read_csv, {}, CSV),
    (tf.read_csv, {}, "sep=;\ntext;label;;\na;1;;\n;;;\n"),
    (tf.read_csv, {}, "A title\n\ntext\tlabel\na\t1\nb\t2\n"),
    (tf.read_csv, {"columns": ["text", "label"]}, TSV),
    (tf.read_csv, {"delimiter": "\t", "quoting": False}, TSV),
    (tf.read_csv, {"delimiter": ",", "quoting": True, "skip": 1}, "x\n" + CSV),
    (tf.read_jsonl, {}, '{"text": "a\\u00e9", "user": {"name": [1.5, null]}}\n\n{"text": ""}\n'),
    (tf.read_lines, {}, "a\n\nb é\r\n"),
    (lambda path, **more: tf.read_parallel(text=path, b=path, **more), {}, "a\rb\r"),
    (lambda path, **more: tf.read_csv([path, path], **more), {}, CSV),
    (tf.read_conll, {}, "-DOCSTART- O\n\n# id = 1\nHi O\n#tag B\n \nYo\tO\n"),
    (
        tf.read_conll,
        {"columns": {"text": 0, "pos": 1, "tags": -2}},
        "a b c d\ne f g h\n\ni j k l\n",
    ),
    (tf.read_conllu, {}, CONLLU),
    (tf.read_conllu, {}, CONLLU.replace("\t_\n", "\t_\tx\n") + CONLLU),
    (tf.read_csv, {}, 'text,label\r"a\nb\rc",1\rd,2\r\n'),
    (tf.read_csv, {}, "label,text,\n1,a, b\n2,c,\n"),
    (tf.read_csv, {}, 'text\na\n""\nb\n'),
    (tf.read_csv, {"columns": ["text", "label"]}, TSV + 'c "d"\t3\n'),
    (lambda path, **more: beside_a_shard(path, **more), {}, 'a "b"\t1\n"c"\t2\n'),
    (tf.read_conll, {}, "# newdoc\n#\thttp\t[1]\n# id 1\tx\na O\n#end document\n"),
    (tf.read_conll, {"columns": {"text": 1}}, "#\tx\n1 a b\n# c d\n\n#x\n1 e\n2 f\n"),
    (tf.read_conll, {"comments": ["%", "##"]}, "% a\n# O\n## b\nc O\n"),
]
ENCODINGS = ["utf-8", "cp1252", "utf-16", "utf-32-be", "gb18030", "utf-8-sig", "utf-7", "utf-8"]


def beside_a_shard(path, **options):
    """Two TSV shards, which must agree on quoting."""
    other = written(path.with_name("other.tsv"), '"a"\t1\n'.encode("utf-8-sig"))
    return tf.read_csv([other, path], columns=["text", "label"], **options)


def seeds(folder):
    for n, (_, _, text) in enumerate(READERS):
        for e, encoding in enumerate(ENCODINGS[:6]):
            yield bytes([n, e, 0]) + text.encode(encoding)
        yield bytes([n, 0, 0]) + text.encode("utf-16")
        yield bytes([n, 0, 1]) + text.encode()
        yield bytes([n, 0, 0]) + COMPRESSORS[n % len(COMPRESSORS)](text.encode())


def run(data, folder):
    choices = Choices(data)
    (read, options, _), encoding = choices.pick(READERS), choices.pick(ENCODINGS)
    path = written(folder / "rows", packed(choices, COMPRESSORS))
    rows = read(path, encoding=encoding, **options)
    repr(rows)
    some = range(min(len(rows), 50))
    fetched = rows[: len(some)]
    assert repr([rows[index] for index in some[:5]]) == repr(fetched[:5])
    for name in ("text", "user.name", 0):
        with only_our_errors():
            rows.column(name)[: len(some)]
    assert repr(pickle.loads(pickle.dumps(rows))[: len(some)]) == repr(fetched)
    if len(rows) == len(some):  # a range of a file is indexed alone, from its layout
        parts = pickle.loads(pickle.dumps(rows._parts(16)))
        assert repr([row for part in parts for row in part]) == repr(fetched)
