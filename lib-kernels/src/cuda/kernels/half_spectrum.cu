const Index at = i % (2 * len), kept = len / 2 * 2 + 2;
// A real signal has no imaginary part at the zero and Nyquist frequencies.
const bool is_read = at < kept && at != 1 && !(len % 2 == 0 && at == len + 1);
y[i] = is_read ? x[i / (2 * len) * kept + at] : T(0);
