/* The built-in steps from tokens to tokens, a row at a time. Their twins are in _steps/transforms.py. */
#pragma once

#include "table.h"

enum { STOP_WORDS, WORD_NGRAMS, CHAR_NGRAMS };

/* One row's tokens: where each lies in `text`, which is in a Buffer. */
typedef struct {
    const char *text;
    Row *spans;
    size_t count;
} Tokens;

typedef struct {
    int kind, min_n, max_n, keep_tokens;
    const Table *stop_words;
    Buffer text, spans, word; /* the tokens that it made last, and the word that it is cutting up */
} Transform;

static void drop_stop_words(const Table *stop_words, Tokens *tokens) {
    const Table table = *stop_words;
    const Tokens given = *tokens;
    size_t kept = 0;
    for (size_t i = 0; i < given.count; i++) {
        Row span = given.spans[kept] = given.spans[i];
        Key key = key_of(given.text + span.start, span.length);
        kept += !slot_for(&table, &key)->number;
    }
    tokens->count = kept;
}

/* Add to the token that is being made: a separator unless it is 0, then bytes from a Buffer. */
ALWAYS_INLINE bool extend_token(Transform *step, char separator, const char *bytes, size_t size) {
    if (!reserve(&step->text, size + 1)) return false;
    char *out = step->text.data + step->text.size;
    *out = separator, out += separator != 0;
    if (size <= 16) memcpy(out, bytes, 16);
    else memcpy(out, bytes, size);
    step->text.size = (size_t)(out - step->text.data) + size;
    return true;
}

ALWAYS_INLINE bool end_token(Transform *step, size_t start) {
    Row span = {start, step->text.size - start};
    return append(&step->spans, &span, sizeof span);
}

ALWAYS_INLINE bool add_token(Transform *step, char prefix, const char *bytes, size_t size) {
    size_t start = step->text.size;
    return extend_token(step, prefix, bytes, size) && end_token(step, start);
}

static bool make_word_ngrams(Transform *step, const Tokens *tokens) {
    for (size_t n = (size_t)step->min_n; n <= (size_t)step->max_n; n++) {
        for (size_t first = 0; first + n <= tokens->count; first++) {
            size_t start = step->text.size;
            for (size_t i = 0; i < n; i++) {
                Row span = tokens->spans[first + i];
                if (!extend_token(step, i ? ' ' : 0, tokens->text + span.start, span.length)) return false;
            }
            if (!end_token(step, start)) return false;
        }
    }
    return true;
}

/* Where the next character starts. An ASCII byte must follow the last one. */
ALWAYS_INLINE size_t next_character(const char *word, size_t at) {
    while ((word[++at] & 0xC0) == 0x80) continue;
    return at;
}

static bool make_char_ngrams(Transform *step, const Tokens *tokens) {
    for (size_t i = 0; i < tokens->count; i++) {
        const char *token = tokens->text + tokens->spans[i].start;
        size_t length = tokens->spans[i].length, size = length + 2;
        bool is_phrase = memchr(token, ' ', length) != NULL;
        if ((step->keep_tokens || is_phrase) && !add_token(step, 0, token, length)) return false;
        if (is_phrase) continue;
        if (!reserve(&step->word, size + 2)) return false;
        char *word = step->word.data;
        word[0] = '<';
        memcpy(word + 1, token, length);
        memcpy(word + 1 + length, ">\0", 3);
        for (int n = step->min_n; n <= step->max_n; n++) {
            size_t start = 0, end = 0;
            for (int taken = 0; taken < n && end <= size; taken++) end = next_character(word, end);
            if (end > size) break;
            for (; end <= size; start = next_character(word, start), end = next_character(word, end))
                if (!add_token(step, '#', word + start, end - start)) return false;
        }
    }
    return true;
}

/* Replace `tokens` with what `step` makes of them. False if memory ran out. */
static bool transform_tokens(Transform *step, Tokens *tokens) {
    if (step->kind == STOP_WORDS) return drop_stop_words(step->stop_words, tokens), true;
    step->text.size = step->spans.size = 0;
    bool ok = step->kind == WORD_NGRAMS ? make_word_ngrams(step, tokens) : make_char_ngrams(step, tokens);
    *tokens = (Tokens){step->text.data, (Row *)step->spans.data, step->spans.size / sizeof(Row)};
    return ok;
}

static void free_transform(Transform *step) {
    free(step->text.data);
    free(step->spans.data);
    free(step->word.data);
}
