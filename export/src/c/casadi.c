int ${symbol}(const double **arg, double **res, long long *iw, double *w, int mem) {
    (void)iw;
    (void)mem;
    memset(w, 0, ${zeros} * sizeof(double));
    return luxel_${symbol}(${arguments}(luxel_${symbol}_scratch *)(w + ${spare}));
}

int ${symbol}_work(long long *sz_arg, long long *sz_res, long long *sz_iw, long long *sz_w) {
    long long *const places[] = {sz_arg, sz_res, sz_iw, sz_w};
    const long long sizes[] = {${inputs}, ${outputs}, 0, ${spare} + 1 + sizeof(luxel_${symbol}_scratch) / sizeof(double)};
    for (int i = 0; i < 4; i++) {
        if (places[i]) {
            *places[i] = sizes[i];
        }
    }
    return 0;
}

${descriptions}