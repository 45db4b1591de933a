/* For CasADi. */
int ${symbol}(const double **arg, double **res, long long *iw, double *w, int mem);
int ${symbol}_work(long long *sz_arg, long long *sz_res, long long *sz_iw, long long *sz_w);
long long ${symbol}_n_in(void);
long long ${symbol}_n_out(void);
const char *${symbol}_name_in(long long i);
const char *${symbol}_name_out(long long i);
const long long *${symbol}_sparsity_in(long long i);
const long long *${symbol}_sparsity_out(long long i);

