/* Texts to the edges of their tokens, in two passes and with no Python object for a token.

   `spell_out` copies a text into a buffer with a gap between every two tokens. `find_edges` then
   lowercases ASCII and finds where gaps begin and end, 64 bytes at a time. */
#pragma once

#include "unicode.h"

#if defined(__SSE2__) && !defined(PORTABLE)
#include <emmintrin.h>
#define HAS_VECTORS 1
#else
#define HAS_VECTORS 0
#endif

enum { WHITESPACE, WORDS, BASIC_ENGLISH, CHARS, TOKENIZERS };

#define GAP 0xFF /* never part of UTF-8; white space is a gap too, except to CHARS */
#define GROWTH 8 /* the most bytes that one character can become */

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

/* A text is bytes if it is all ASCII, and otherwise `wide`: an array of code points. */
ALWAYS_INLINE Py_UCS4 code_at(const void *text, bool wide, size_t at) {
    return wide ? ((const Py_UCS4 *)text)[at] : ((const uint8_t *)text)[at];
}

/* The place past the `<br />` that starts at `at`, if one does once case and quotes are gone; else 0. */
static size_t past_line_break(const void *text, bool wide, size_t size, size_t at) {
    for (const char *wanted = "<br />"; *wanted; wanted++, at++) {
        while (at < size && code_at(text, wide, at) == '"') at++;
        Py_UCS4 code = at < size ? code_at(text, wide, at) : 0;
        if ((code >= 'A' && code <= 'Z' ? code + 32 : code) != (Py_UCS4)*wanted) return 0;
    }
    return at;
}

/* Copy the ASCII that `text` starts with, and say how much. It lies in a Buffer,
   and is followed by something that is not ASCII. */
ALWAYS_INLINE size_t copy_ascii(const Py_UCS4 *text, uint8_t *out) {
    size_t count = 0;
#if HAS_VECTORS
    for (int others = 0; !others; count += (size_t)__builtin_ctz(others | 1 << 16)) {
        const __m128i *at = (const __m128i *)(text + count);
        __m128i bytes = _mm_packus_epi16(_mm_packs_epi32(_mm_loadu_si128(at), _mm_loadu_si128(at + 1)),
                                         _mm_packs_epi32(_mm_loadu_si128(at + 2), _mm_loadu_si128(at + 3)));
        _mm_storeu_si128((__m128i *)(out + count), bytes);
        others = _mm_movemask_epi8(bytes);
    }
#else
    for (; text[count] < 0x80; count++) out[count] = (uint8_t)text[count];
#endif
    return count;
}

/* Spell out a character that is not ASCII. NULL on failure. */
ALWAYS_INLINE uint8_t *spell_character(const Py_UCS4 *text, size_t size, size_t at, Mode mode,
                                       uint8_t *out) {
    const Character *character = character_of(text[at]);
    if (!character) return NULL;
    bool alone = mode.tokenizer == CHARS || (mode.tokenizer == WORDS && !(character->flags & WORD));
    bool is_gap = mode.tokenizer != CHARS && character->flags & SPACE;
    if (alone || is_gap) *out++ = GAP;
    if (is_gap) return out;
    const Spelling *spelling = &character->utf8[mode.lower];
    memcpy(out, spelling->bytes, sizeof spelling->bytes);
    if (RARELY(text[at] == 0x3A3) && mode.lower && !alone) {
        int is_final = is_final_sigma(text, size, at, mode.tokenizer == WORDS ? WORD : 0);
        if (is_final < 0) return NULL;
        if (is_final) memcpy(out, "\xCF\x82", 2);
    }
    out += spelling->size;
    if (alone) *out++ = GAP;
    return out;
}

/* Write one text and a gap to `out`, which has room for GROWTH times as much. NULL on failure. */
ALWAYS_INLINE uint8_t *spell_out(const void *text, bool wide, size_t size, Mode mode, uint8_t *out) {
    size_t at = 0, past;
    if (mode.tokenizer == WHITESPACE && !wide) out = (uint8_t *)memcpy(out, text, size) + (at = size);
    while (at < size) {
        Py_UCS4 code = code_at(text, wide, at);
        if (wide && code >= 0x80) {
            if (!(out = spell_character(text, size, at++, mode, out))) return NULL;
        } else if (wide && mode.tokenizer == WHITESPACE) {
            size_t count = copy_ascii((const Py_UCS4 *)text + at, out);
            at += count, out += count;
        } else if (RARELY(code == '<') && mode.tokenizer == BASIC_ENGLISH &&
                   (past = past_line_break(text, wide, size, at))) {
            *out++ = GAP, at = past;
        } else {
            uint32_t spelling = load32(&spellings[mode.tokenizer][code]);
            memcpy(out, &spelling, 4);
            at++, out += spelling >> 24;
        }
    }
    *out++ = GAP;
    return out;
}

/* Lowercase the ASCII in 64 bytes if asked to, and give a bit for each that is a gap. */
#if HAS_VECTORS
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

/* The tokens that start in 64 bytes, a bit for each. */
typedef struct {
    uint64_t starts, tokens_before;
} Block;

/* The builtin is a call into a library, unless the build may assume a newer processor. */
ALWAYS_INLINE uint32_t count_bits(uint64_t bits) {
    bits -= bits >> 1 & UINT64_C(0x5555555555555555);
    bits = (bits & UINT64_C(0x3333333333333333)) + (bits >> 2 & UINT64_C(0x3333333333333333));
    return ((bits + (bits >> 4)) & UINT64_C(0x0F0F0F0F0F0F0F0F)) * UINT64_C(0x0101010101010101) >> 56;
}

/* For each byte whose set bits lie apart, as those of starts and of ends do: where, and how many. */
typedef uint32_t Places __attribute__((vector_size(16)));
static Places bit_places[256];
static uint8_t bit_counts[256];

static void init_bit_places(void) {
    for (int byte = 0; byte < 256; byte++)
        for (int bit = 0; bit < 8 && bit_counts[byte] < 4; bit++)
            if (byte >> bit & 1) bit_places[byte][bit_counts[byte]++] = (uint32_t)bit;
}

/* Write the place of each set bit, with no branch to be mispredicted. */
ALWAYS_INLINE uint32_t *write_places(uint64_t bits, uint32_t base, uint32_t *out) {
    Places offset = {base, base, base, base};
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++, bits >>= 8, offset += 8) {
        Places places = bit_places[bits & 0xFF] + offset;
        memcpy(out, &places, sizeof places);
        out += bit_counts[bits & 0xFF];
    }
    return out;
}

/* Write where each token of `text` starts and ends, and return their number. `text` ends with a
   gap, and both arrays have room for one in two bytes. All may be overrun by less than SLACK. */
static size_t find_edges(uint8_t *text, size_t size, Mode mode, uint32_t *starts, uint32_t *ends,
                         Block *blocks) {
    memset(text + size, GAP, 64);
    const uint32_t *first = starts;
    uint64_t after_gap = 1;
    for (uint32_t base = 0; base <= size; base += 64) {
        uint64_t gaps = gaps_in(text + base, mode), shifted = gaps << 1 | after_gap;
        *blocks++ = (Block){shifted & ~gaps, (uint64_t)(starts - first)};
        starts = write_places(shifted & ~gaps, base, starts);
        ends = write_places(gaps & ~shifted, base, ends);
        after_gap = gaps >> 63;
    }
    return (size_t)(starts - first);
}

/* How many tokens start before `place`. */
ALWAYS_INLINE size_t tokens_before(const Block *blocks, size_t place) {
    const Block *block = &blocks[place / 64];
    return block->tokens_before + count_bits(block->starts & ((UINT64_C(1) << place % 64) - 1));
}
