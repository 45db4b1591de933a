/* Rounds towards zero. NaN gives zero, and a number out of range the nearer end. */
static inline ${type} luxel_saturate_${suffix}(double x, ${type} least, ${type} most) {
    return x != x ? 0 : x <= (double)least ? least : x >= (double)most ? most : (${type})x;
}
