static bool luxel_any_${suffix}(const ${type} *x, ptrdiff_t len) {
    for (ptrdiff_t i = 0; i < len; i++) {
        if (x[i] != 0) {
            return true;
        }
    }
    return false;
}
