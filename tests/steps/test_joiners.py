"""`Step("words", joiners=True)`."""

import pytest
from helpers import built
from hypothesis import given
from hypothesis import strategies as st

import textfields as tf

WORDS = tf.Step("words", joiners=True)
ZWJ, ZWNJ = "\u200d", "\u200c"
EMOJI = [
    "😀",
    "👍🏽",
    "❤\ufe0f",
    "🇧🇷",
    "#\ufe0f\u20e3",
    f"👩🏽{ZWJ}💻",
    f"👨{ZWJ}👩{ZWJ}👧{ZWJ}👦",
    f"🏳\ufe0f{ZWJ}⚧\ufe0f",
    "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
]
JOINED_WORDS = [f"می{ZWNJ}خواهم", f"ශ්{ZWJ}රී", f"അവന്{ZWJ}", f"{ZWJ}ه", f"Auf{ZWNJ}lage"]


@given(st.lists(st.sampled_from(EMOJI)), st.sampled_from([*JOINED_WORDS[:3], "word"]))
def test_emoji_stay_whole_and_apart(emoji, word):
    assert WORDS(f"{word}{''.join(emoji)}!{word}") == [word, *emoji, "!", word]
    assert WORDS("".join(emoji) + "word") == [*emoji, "word"]


@pytest.mark.parametrize("word", [*JOINED_WORDS, "1\ufe0f\u20e3"])
def test_words_stay_whole(word):
    assert WORDS(f"({word}, {word})") == ["(", word, ",", word, ")"]


@given(st.text(st.sampled_from([*"".join(EMOJI + JOINED_WORDS), *" .\n"])))
def test_no_character_is_lost(text):
    assert "".join(WORDS(text)) == "".join(text.split())


@given(st.text(st.characters(max_codepoint=0x1FFF)))
def test_other_text_is_split_as_without_it(text):
    assert WORDS(text) == tf.Step("words")(text)


def test_a_field_counts_and_looks_up_the_same_tokens():
    field = built(tf.Field(WORDS), " ".join(EMOJI))
    assert set(field.vocab.itos[2:]) == set(EMOJI)
    assert field.process(EMOJI).ids.flatten().tolist() == field.vocab.encode(EMOJI)


def test_its_default_is_left_out_of_the_fingerprint():
    plain = tf.Field(tf.Step("words", joiners=False))
    assert plain.fingerprint == tf.Field("words").fingerprint
    assert tf.Field(WORDS).fingerprint != plain.fingerprint
    with pytest.raises(tf.UsageError, match="joiners"):
        tf.Step("words", joiners="no")("a")
