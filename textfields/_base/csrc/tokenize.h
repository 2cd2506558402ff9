/* Texts to the edges of their tokens, in two passes and with no Python object for a token.

   `spell_out` copies a text into a buffer with a gap between every two tokens. `find_edges` then
   lowercases ASCII and finds where gaps begin and end, 64 bytes at a time. */
#pragma once

#include "unicode.h"

#if defined(__SSE2__) && !defined(PORTABLE)
#include <emmintrin.h>
#endif

enum { WHITESPACE, WORDS, BASIC_ENGLISH, CHARS, TOKENIZERS };

#define GAP 0xFF /* never part of UTF-8; white space is a gap too, except to CHARS */
#define GROWTH 4 /* the most bytes that one byte of text can become */

typedef struct {
    int tokenizer;
    bool lower;
} Mode;

/* What each ASCII character is spelled out as. */
static struct {
    uint8_t bytes[3], size;
} spellings[TOKENIZERS][128];

static void init_spellings(void) {
    for (int c = 0; c < 128; c++) {
        bool in_word = c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
        bool alone[TOKENIZERS] = {
            [WORDS] = !in_word && c != ' ', [BASIC_ENGLISH] = c && strchr("'.,()!?", c), [CHARS] = true};
        for (int tokenizer = 0; tokenizer < TOKENIZERS; tokenizer++) {
            uint8_t byte = (uint8_t)c, spelling[4] = {byte, 0, 0, 1}, between_gaps[4] = {GAP, byte, GAP, 3};
            memcpy(&spellings[tokenizer][c], alone[tokenizer] ? between_gaps : spelling, 4);
        }
    }
    spellings[BASIC_ENGLISH]['"'].size = 0;
    spellings[BASIC_ENGLISH][';'].bytes[0] = spellings[BASIC_ENGLISH][':'].bytes[0] = GAP;
}

/* Past the `<br />` that starts at `at`, if one does once case and quotes are gone; else NULL. */
static const uint8_t *past_line_break(const uint8_t *at, const uint8_t *end) {
    for (const char *wanted = "<br />"; *wanted; wanted++, at++) {
        while (at < end && *at == '"') at++;
        if (at == end || (*at >= 'A' && *at <= 'Z' ? *at + 32 : *at) != *wanted) return NULL;
    }
    return at;
}

/* Spell out the character at `*at`, which is not ASCII, and step past it. NULL on failure. */
ALWAYS_INLINE uint8_t *spell_character(const uint8_t *start, const uint8_t **at, const uint8_t *end,
                                       Mode mode, uint8_t *out) {
    size_t size;
    const uint8_t *here = *at;
    const Character *character = character_at(here, &size);
    if (!character) return NULL;
    *at += size;
    bool alone = mode.tokenizer == CHARS || (mode.tokenizer == WORDS && !(character->flags & WORD));
    bool is_gap = mode.tokenizer != CHARS && character->flags & SPACE;
    if (alone || is_gap) *out++ = GAP;
    if (is_gap) return out;
    if (mode.lower) {
        memcpy(out, character->lower, sizeof character->lower);
        if (RARELY(here[0] == 0xCE && here[1] == 0xA3) && !alone) {
            int is_final = is_final_sigma(start, here, end, mode.tokenizer == WORDS ? WORD : 0);
            if (is_final < 0) return NULL;
            if (is_final) memcpy(out, "\xCF\x82", 2);
        }
        out += character->lower_size;
    } else {
        while (here < *at) *out++ = *here++;
    }
    if (alone) *out++ = GAP;
    return out;
}

/* Write one text and a gap to `out`, which has room for GROWTH times as much. NULL on failure. */
ALWAYS_INLINE uint8_t *spell_out(const uint8_t *start, size_t size, bool is_ascii, Mode mode,
                                 uint8_t *out) {
    const uint8_t *at = start, *end = start + size, *past;
    if (mode.tokenizer == WHITESPACE && is_ascii) {
        out = (uint8_t *)memcpy(out, start, size) + size;
        at = end;
    }
    while (at < end) {
        while (mode.tokenizer == WHITESPACE && end - at > 8) { /* runs of ASCII go as they are */
            uint64_t high_bits = load64(at) & UINT64_C(0x8080808080808080);
            memcpy(out, at, 8);
            if (high_bits) {
                at += __builtin_ctzll(high_bits) / 8, out += __builtin_ctzll(high_bits) / 8;
                break;
            }
            at += 8, out += 8;
        }
        if (RARELY(*at >= 0x80)) {
            if (!(out = spell_character(start, &at, end, mode, out))) return NULL;
        } else if (RARELY(*at == '<') && mode.tokenizer == BASIC_ENGLISH &&
                   (past = past_line_break(at, end))) {
            *out++ = GAP, at = past;
        } else {
            uint32_t spelling = load32(&spellings[mode.tokenizer][*at++]);
            memcpy(out, &spelling, 4);
            out += spelling >> 24;
        }
    }
    *out++ = GAP;
    return out;
}

/* Lowercase the ASCII in 64 bytes if asked to, and give a bit for each that is a gap. */
#if defined(__SSE2__) && !defined(PORTABLE)
ALWAYS_INLINE __m128i within(__m128i bytes, char first, char last) {
    __m128i shifted = _mm_add_epi8(bytes, _mm_set1_epi8((char)(-128 - first)));
    return _mm_cmplt_epi8(shifted, _mm_set1_epi8((char)(-127 + last - first)));
}

ALWAYS_INLINE uint64_t gaps_in(uint8_t *block, Mode mode) {
    __m128i case_bit = _mm_set1_epi8(mode.lower ? 32 : 0),
            splits = _mm_set1_epi8(mode.tokenizer == CHARS ? 0 : -1);
    uint64_t gaps = 0;
    for (int i = 0; i < 64; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(block + i));
        _mm_storeu_si128((__m128i *)(block + i), bytes | (within(bytes, 'A', 'Z') & case_bit));
        __m128i spaces = (within(bytes, '\t', '\r') | within(bytes, 0x1C, ' ')) & splits;
        gaps |= (uint64_t)_mm_movemask_epi8(spaces | _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)GAP))) << i;
    }
    return gaps;
}
#else
ALWAYS_INLINE uint64_t gaps_in(uint8_t *block, Mode mode) {
    uint64_t gaps = 0;
    for (int i = 0; i < 64; i++) {
        uint8_t byte = block[i];
        block[i] |= (mode.lower & (byte >= 'A') & (byte <= 'Z')) << 5;
        bool is_space = ((byte >= '\t') & (byte <= '\r')) | ((byte >= 0x1C) & (byte <= ' '));
        gaps |= (uint64_t)((byte == GAP) | (is_space & (mode.tokenizer != CHARS))) << i;
    }
    return gaps;
}
#endif

/* Write where each token of `text` starts and ends, in turn, and then UINT32_MAX. `text` ends
   with a gap, and `edges` has room for one a byte. Both may be overrun by less than SLACK. */
static size_t find_edges(uint8_t *text, size_t size, Mode mode, uint32_t *edges) {
    memset(text + size, GAP, 64);
    uint32_t *out = edges;
    uint64_t after_gap = 1;
    for (uint32_t base = 0; base < size; base += 64) {
        uint64_t gaps = gaps_in(text + base, mode);
        uint64_t changes = gaps ^ (gaps << 1 | after_gap);
        after_gap = gaps >> 63;
        uint32_t *next = out + __builtin_popcountll(changes);
        do { /* fourteen at a time, wanted or not: an exact loop would be mispredicted at its end */
#pragma GCC unroll 14
            for (int i = 0; i < 14; i++, changes &= changes - 1)
                out[i] = base + (uint32_t)__builtin_ctzll(changes | UINT64_C(1) << 63);
            out += 14;
        } while (changes);
        out = next;
    }
    *out = UINT32_MAX;
    return (size_t)(out - edges) / 2;
}
