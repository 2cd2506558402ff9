"""pandas and Hugging Face datasets."""

import datasets
import pandas
import pytest
from helpers import plain, script
from recipes import Recipe, blocks

from textfields import DataError, Field, LabelField, Loader, Schema, SubwordField, TagField, split

R = Recipe()
TABLES = {
    "frame": pandas.DataFrame,
    "frame with another index": lambda rows: pandas.DataFrame(rows, index=range(len(rows), 0, -1)),
    "frame of Arrow": lambda rows: pandas.DataFrame(rows).convert_dtypes(dtype_backend="pyarrow"),
    "dataset": datasets.Dataset.from_list,
    "dataset with indices": lambda rows: datasets.Dataset.from_list(rows[::-1]).select(
        range(len(rows) - 1, -1, -1)
    ),
    **{
        f"dataset as {form}": lambda rows, form=form: datasets.Dataset.from_list(rows).with_format(
            form
        )
        for form in ("numpy", "torch")
    },
}
ROWS = [
    row | {"stars": n % 5, "tokens": row["text"].split(), "tags": ["x", "y"] + ["z"] * (n % 23 + 1)}
    for n, row in enumerate(R.rows)
]


def built(rows):
    schema = Schema(
        text=Field("words"),
        label=LabelField(),
        stars=LabelField(),
        tokens=Field(None),
        tags=TagField(follows="tokens"),
    )
    schema.build_vocab(rows)
    return schema


def batches(rows, schema, **options):
    return plain(list(Loader(rows, schema, max_tokens=200, shuffle=True, **options)))


def test_the_recipe():
    recipe = Recipe(*blocks("frameworks.md", "pandas and Hugging Face datasets"))
    expected = R.schema.process(R.rows[:8])["text"]
    assert plain([recipe.ids, recipe.lengths, recipe.mask]) == plain(list(expected))
    assert plain(list(recipe.loader)) == plain(
        list(Loader(R.rows, R.schema, batch_size=8, shuffle=True))
    )


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_what_a_list_gives(kind):
    table, schema = TABLES[kind](ROWS), built(ROWS)
    assert built(table).fingerprint == schema.fingerprint
    assert plain(schema.process(table)) == plain(schema.process(ROWS))
    expected = batches(ROWS, schema)
    assert batches(table, schema) == batches(table, schema, num_workers=2) == expected
    assert batches(schema.cache(table), schema) == expected
    parts = [split(rows, [0.8, 0.2], stratify="label", seed=0)[1] for rows in (table, ROWS)]
    assert plain(schema.process(parts[0])) == plain(schema.process(parts[1]))


@pytest.mark.parametrize("kind", TABLES)
def test_a_column_gives_what_a_list_gives(kind):
    column, field = TABLES[kind](R.rows)["text"], Field("words", lower=True)
    field.build_vocab(column)
    assert field.fingerprint == R.schema["text"].fingerprint
    assert plain(field.process(column)) == plain(R.schema.process(R.rows)["text"])


@pytest.mark.parametrize("kind", ["frame", "frame of Arrow", "dataset"])
def test_a_missing_text_is_named(kind):
    table = TABLES[kind]([*R.rows[:2], {"text": None, "label": "pos"}])
    with pytest.raises(DataError, match="item 2 .*column 'text'.*is missing"):
        R.schema.process(table)


@pytest.mark.parametrize("form", ["pandas", "arrow"])
def test_a_dataset_whose_rows_are_tables_is_refused(form):
    with pytest.raises(DataError, match="row 0"):
        built(datasets.Dataset.from_list(ROWS).with_format(form))


@pytest.mark.parametrize("shards", [1, 4])
def test_a_streamed_dataset_gives_each_row_once(shards):
    stream = datasets.Dataset.from_list(R.rows).to_iterable_dataset(num_shards=shards)
    seen = [
        number
        for rank in (0, 1)
        for batch in Loader(stream, R.schema, batch_size=4, num_workers=2, rank=rank, world_size=2)
        for number in R.numbers(batch)
    ]
    assert sorted(seen) == list(range(len(R.rows)))


def test_subwords_work_in_a_map_of_two_processes():
    texts, field = [row["text"] for row in R.rows], SubwordField(vocab_size=28)
    field.build_vocab(texts)
    expected = [field.numericalize(text).tolist() for text in texts]
    mapped = datasets.Dataset.from_list(R.rows).map(
        lambda row: {"ids": field.numericalize(row["text"])}, num_proc=2
    )
    assert list(mapped["ids"]) == expected


MAP = """
    import datasets, textfields as tf

    @tf.register("script.backwards")
    def backwards(text):
        return text.split()[::-1]

    dataset = datasets.Dataset.from_dict({"text": ["a b", "b c c", "c", "d a"]})
    for texts in (["a b c"], ["c c b"]):
        field = tf.Field(backwards)
        field.build_vocab(texts)
        mapped = dataset.map(lambda row: {"ids": field.numericalize(row["text"])}, num_proc=2)
        print(mapped._fingerprint, list(mapped["ids"]))
"""


def test_a_map_carries_a_scripts_own_step_and_its_cache_key_follows_the_field(tmp_path):
    first, again = (script(tmp_path, MAP, PYTHONHASHSEED=seed) for seed in "12")
    assert first == again
    (key, ids), (other_key, _) = (line.split(" ", 1) for line in first.splitlines())
    assert key != other_key and ids == "[[3, 2], [4, 4, 3], [4], [2, 0]]"
