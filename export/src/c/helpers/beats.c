/* Whether x replaces best in a search for the first maximum or the first NaN. */
static inline bool luxel_beats_${suffix}(${type} x, ${type} best) {
    return x > best || (x != x && best == best);
}
