const auto permuted = [&](Index row) { return in_order(Index(a[start + n * n + row])); };
const auto place = [&](Index row) { return transposed ? permuted(row) : in_order(row); };
for (Index row = 0; row < n; row++) y[place(row)] = b[transposed ? in_order(row) : permuted(row)];
substitute(transposed, !transposed, place);
substitute(!transposed, transposed, place);
