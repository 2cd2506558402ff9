/* Texts to the edges of their tokens, in two passes and with no Python object for a token.

   `spell_out` copies a text into a buffer with a gap between every two tokens. `find_edges` then
   lowercases ASCII and finds where gaps begin and end, 64 bytes at a time. */
#pragma once

#include "unicode.h"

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

/* The place past the `<br />` that starts at `at`, if one does once case and quotes are gone; else 0. */
static size_t past_line_break(const void *text, bool wide, size_t size, size_t at) {
    for (const char *wanted = "<br />"; *wanted; wanted++, at++) {
        while (at < size && unit_at(text, wide, at) == '"') at++;
        Py_UCS4 code = at < size ? unit_at(text, wide, at) : 0;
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

/* Spell out the character at `*at`, which is not ASCII, and move past it. NULL on failure. */
ALWAYS_INLINE uint8_t *spell_character(const void *text, bool wide, size_t size, size_t *at, Mode mode,
                                       uint8_t *out) {
    const size_t start = *at;
    const Py_UCS4 code = take_character(text, wide, at);
    const Character *character = character_of(code);
    if (!character) return NULL;
    bool alone = mode.tokenizer == CHARS || (mode.tokenizer == WORDS && !(character->flags & WORD));
    bool is_gap = mode.tokenizer != CHARS && character->flags & SPACE;
    if (alone || is_gap) *out++ = GAP;
    if (is_gap) return out;
    const Spelling *spelling = &character->utf8[mode.lower];
    memcpy(out, spelling->bytes, sizeof spelling->bytes);
    if (RARELY(code == 0x3A3) && mode.lower && !alone) {
        int is_final = is_final_sigma(text, wide, size, start, mode.tokenizer == WORDS ? WORD : 0);
        if (is_final < 0) return NULL;
        if (is_final) memcpy(out, "\xCF\x82", 2);
    }
    out += spelling->size;
    if (alone) *out++ = GAP;
    return out;
}

/* A bit for each of 64 bytes that starts a character which is not ASCII. */
ALWAYS_INLINE uint64_t leads_in(const uint8_t *block) {
    uint64_t leads = 0;
#if HAS_VECTORS
    for (int i = 0; i < 64; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(block + i));
        leads |= (uint64_t)_mm_movemask_epi8(bytes & _mm_add_epi8(bytes, bytes)) << i;
    }
#else
    for (int i = 0; i < 64; i++) leads |= (uint64_t)(block[i] >= 0xC0) << i;
#endif
    return leads;
}

/* Spell out UTF-8 for WHITESPACE by patching a copy, so that no character waits for the one before.
   Declines a text with a capital sigma, or whose lowercase has another size. */
static Outcome spell_in_place(const uint8_t *text, size_t size, bool lower, uint8_t *out) {
    memcpy(out, text, size);
    memset(out + size, 0, SLACK);
    uint64_t next = leads_in(out);
    for (size_t base = 0; base < size; base += 64) {
        uint64_t leads = next;
        next = leads_in(out + base + 64); /* before a patch can reach into those bytes */
        for (; leads; leads &= leads - 1) {
            size_t start = base + (size_t)__builtin_ctzll(leads), end = start;
            const Py_UCS4 code = decode_character(text, &end);
            const Character *character = character_of(code);
            if (!character) return FAILED;
            const Spelling *spelling = &character->utf8[lower];
            if (RARELY(spelling->size != end - start || (lower && code == 0x3A3))) return DECLINED;
            const char *bytes = character->flags & SPACE ? "\xFF\xFF\xFF\xFF" : spelling->bytes;
            memcpy(out + start, bytes, 2);
            memcpy(out + end - 2, bytes + spelling->size - 2, 2);
        }
    }
    return DONE;
}

typedef enum { ASCII, UTF8, CODE_POINTS } Form;

/* Write one text and a gap to `out`, which has room for GROWTH times as much. NULL on failure. */
ALWAYS_INLINE uint8_t *spell_out(const void *text, Form form, size_t size, Mode mode, uint8_t *out) {
    const bool wide = form == CODE_POINTS;
    size_t at = 0, past;
    if (mode.tokenizer == WHITESPACE && form == ASCII) out = (uint8_t *)memcpy(out, text, size) + (at = size);
    if (mode.tokenizer == WHITESPACE && form == UTF8) {
        Outcome outcome = spell_in_place(text, size, mode.lower, out);
        if (outcome == FAILED) return NULL;
        if (outcome == DONE) out += (at = size);
    }
    while (at < size) {
        Py_UCS4 unit = unit_at(text, wide, at);
        if (form != ASCII && unit >= 0x80) {
            if (!(out = spell_character(text, wide, size, &at, mode, out))) return NULL;
        } else if (wide && mode.tokenizer == WHITESPACE) {
            size_t count = copy_ascii((const Py_UCS4 *)text + at, out);
            at += count, out += count;
        } else if (RARELY(unit == '<') && mode.tokenizer == BASIC_ENGLISH &&
                   (past = past_line_break(text, wide, size, at))) {
            *out++ = GAP, at = past;
        } else {
            uint32_t spelling = load32(&spellings[mode.tokenizer][unit]);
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
