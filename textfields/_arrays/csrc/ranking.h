/* Putting a table's tokens in order: by falling count, then by bytes, which in UTF-8 is by code point. */
#pragma once

#include "table.h"

typedef struct {
    uint64_t key;
    size_t id;
} Ranked;

/* Eight of a token's bytes from `skip`, as a number that sorts as they do. Zeros follow its end. */
ALWAYS_INLINE uint64_t bytes_as_key(const Table *table, size_t id, size_t skip) {
    size_t size;
    const char *token = token_of(table, id, &size);
    if (size <= skip) return 0;
    uint64_t kept = size - skip < 8 ? (UINT64_C(1) << 8 * (size - skip)) - 1 : UINT64_MAX;
    return __builtin_bswap64(load64(token + skip) & kept);
}

/* A stable sort by key. `spare` is as large as `items`. */
static void sort_by_key(Ranked *items, Ranked *spare, size_t count) {
    if (count <= 64) {
        for (size_t i = 1, at; i < count; i++) {
            Ranked item = items[i];
            for (at = i; at && items[at - 1].key > item.key; at--) items[at] = items[at - 1];
            items[at] = item;
        }
        return;
    }
    uint32_t places[8][256] = {{0}}; /* a table has fewer than 2^31 tokens */
    for (size_t i = 0; i < count; i++)
        for (int digit = 0; digit < 8; digit++) places[digit][items[i].key >> 8 * digit & 0xFF]++;
    Ranked *from = items, *to = spare;
    for (int digit = 0; digit < 8; digit++) {
        if (places[digit][from[0].key >> 8 * digit & 0xFF] == count) continue;
        for (uint32_t value = 0, place = 0; value < 256; value++) {
            uint32_t of_value = places[digit][value];
            places[digit][value] = place, place += of_value;
        }
        for (size_t i = 0; i < count; i++) to[places[digit][from[i].key >> 8 * digit & 0xFF]++] = from[i];
        Ranked *sorted = to;
        to = from, from = sorted;
    }
    if (from != items) memcpy(items, from, count * sizeof(Ranked));
}

/* Items that have been found equal in their first `skip` bytes. */
typedef struct {
    size_t start, count, skip;
} Tie;

/* Sort by bytes, eight at a time. False if memory ran out. */
static bool sort_by_bytes(const Table *table, Ranked *all, Ranked *spare, size_t total) {
    Buffer ties = {0};
    bool ok = append(&ties, &(Tie){0, total, 0}, sizeof(Tie));
    while (ok && ties.size) {
        const Tie tie = *(Tie *)(ties.data + (ties.size -= sizeof(Tie)));
        Ranked *items = all + tie.start;
        bool has_more = false;
        for (size_t i = 0, size; i < tie.count; i++) {
            items[i].key = bytes_as_key(table, items[i].id, tie.skip);
            token_of(table, items[i].id, &size);
            has_more |= size > tie.skip;
        }
        /* Tokens that have all ended differ only in how many zeros they end with. */
        for (size_t i = 0, size; !has_more && i < tie.count; i++)
            token_of(table, items[i].id, &size), items[i].key = size;
        sort_by_key(items, spare, tie.count);
        for (size_t start = 0, end; ok && has_more && start < tie.count; start = end) {
            for (end = start + 1; end < tie.count && items[end].key == items[start].key;) end++;
            if (end - start > 1) ok = append(&ties, &(Tie){tie.start + start, end - start, tie.skip + 8}, sizeof(Tie));
        }
    }
    free(ties.data);
    return ok;
}

/* Append the first `most` tokens of at least `min_count`, in order, to the buffers of `into`. */
static bool rank_tokens(const Table *table, int64_t min_count, size_t most, Table *into) {
    const int64_t *counts = counts_of(table);
    size_t kept = 0;
    for (size_t id = 0; id < table->size; id++) kept += counts[id] >= min_count;
    Ranked *ranked = malloc((2 * kept + 1) * sizeof(Ranked));
    if (!ranked) return false;
    for (size_t id = 0, next = 0; id < table->size; id++) ranked[next].id = id, next += counts[id] >= min_count;
    bool ok = sort_by_bytes(table, ranked, ranked + kept, kept);
    for (size_t i = 0; i < kept; i++) ranked[i].key = ~(uint64_t)counts[ranked[i].id];
    sort_by_key(ranked, ranked + kept, kept);
    int64_t end = 0;
    kept = kept < most ? kept : most;
    ok = ok && reserve(&into->blob, 0) && reserve(&into->counts, 8 * kept) &&
         reserve(&into->offsets, 8 * kept + 8) && append(&into->offsets, &end, 8);
    for (size_t i = 0, size; ok && i < kept; i++) {
        const char *token = token_of(table, ranked[i].id, &size);
        end += (int64_t)size;
        ok = append(&into->blob, token, size) && append(&into->offsets, &end, 8) &&
             append(&into->counts, &(uint64_t){~ranked[i].key}, 8);
    }
    free(ranked);
    return ok;
}
