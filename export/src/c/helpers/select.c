/* Unlike ?:, this never becomes a branch, which would keep a loop from being vectorised. */
static inline ${type} luxel_select_${suffix}(bool condition, ${type} a, ${type} b) {
    const ${bits} mask = (${bits})0 - (${bits})condition;
    ${bits} x, y;
    memcpy(&x, &a, sizeof x);
    memcpy(&y, &b, sizeof y);
    x = (x & mask) | (y & ~mask);
    memcpy(&a, &x, sizeof x);
    return a;
}
