/* The tile loader: a rectangle of a dense array, converted and put through the recipe. */

enum { STRIP = 16, RUN = 256 }; /* rows read side by side; values converted at a time */

INLINE real *panel_of(const Tile *tile, Index col)
{
    return (real *)tile->data + col / LANES * tile->panel_step;
}

INLINE vec per_column(const real *values, real otherwise, Index col, Index count)
{
    return values ? load_some(values + col, count) : splat(otherwise);
}

INLINE vec per_row(const real *values, real otherwise, Index row)
{
    return splat(values ? values[row] : otherwise);
}

/* Puts `rows` vectors through the recipe. They start at (row, col) of the array, and their first
 * `count` lanes are data; the rest become zero. */
INLINE void place(const Recipe *recipe, Index row, Index col, Index rows, Index count,
                  const char *source, Index stride, real *out, Index step)
{
    const Recipe r = *recipe;
    const mask valid = lanes_below(0, smaller(count, LANES));

    vec pivot = {0}, factor = {0}, fill = {0}, root = {0};
    if (r.transposed) {
        root = per_column(r.root, 1, col, count);
    } else {
        pivot = per_column(r.pivot, 0, col, count);
        factor = per_column(r.factor, 1, col, count);
        fill = per_column(r.fill, 0, col, count);
    }
    if (!r.transposed && !r.fill && !r.root) {
        for (Index i = 0; i < rows; i++)
            AT(out + i * step) = (vec)(valid & (mask)((AT(source + i * stride) - pivot) * factor));
        return;
    }
    if (r.pivot && !r.factor && !r.fill && !r.root) { /* transposed, and only centred */
        for (Index i = 0; i < rows; i++)
            AT(out + i * step) = (vec)(valid & (mask)(AT(source + i * stride) - ((const real *)r.pivot)[row + i]));
        return;
    }
    const int nan_is_missing = isnan(r.missing);
    const real code = r.missing, slack = code_slack(code);
    for (Index i = 0; i < rows; i++) {
        if (r.transposed) {
            pivot = per_row(r.pivot, 0, row + i);
            factor = per_row(r.factor, 1, row + i);
            fill = per_row(r.fill, 0, row + i);
        } else {
            root = per_row(r.root, 1, row + i);
        }
        vec x = AT(source + i * stride), y = (x - pivot) * factor;
        if (r.fill && nan_is_missing)
            y = choose(x != x, fill, y);
        else if (r.fill)
            y = choose(are_code(x, code, slack), fill, y);
        AT(out + i * step) = (vec)(valid & (root != 0) & (mask)(y * root));
    }
}

/* Short runs, far apart, are more streams than the processor follows by itself. */
INLINE void prefetch_run(const char *run, Index bytes)
{
    for (Index offset = 0; offset < smaller(bytes, 1024); offset += CACHE_LINE)
        prefetch_line(run + offset);
}

static void load_by_rows(const Matrix *X, const Recipe *recipe, Index row, Index col,
                         const Tile *tile)
{
    real staged[STRIP * RUN + LANES];
    const Index ragged = round_up(tile->cols, LANES) - tile->cols;
    for (Index i = 0; i < tile->rows; i += STRIP) {
        const Index rows = smaller(STRIP, tile->rows - i);
        /* A last, partial vector reads on into later rows, so there have to be enough of them. */
        const Index bytes_after = (X->rows - row - i - rows) * X->row_stride;
        const int in_place = is_real(X, X->col_stride) &&
                             (!ragged || (X->row_stride > 0 && bytes_after >= VECTOR_BYTES));
        for (Index j = 0; j < tile->cols; j += RUN) {
            const Index cols = smaller(RUN, tile->cols - j);
            const char *source = X->data + (row + i) * X->row_stride + (col + j) * X->col_stride;
            Index stride = X->row_stride;
            if (in_place && tile->cols < X->cols && tile->cols <= RUN / 4)
                for (Index r = 0; r < rows; r++)
                    prefetch_run(source + (r + STRIP) * stride, cols * sizeof(real) + 1);
            if (!in_place) {
                if (stride == cols * X->col_stride)
                    convert(X, source, X->col_stride, rows * cols, staged);
                else
                    for (Index r = 0; r < rows; r++) {
                        prefetch_run(source + (r + STRIP) * stride, cols * X->itemsize);
                        convert(X, source + r * stride, X->col_stride, cols, staged + r * cols);
                    }
                AT(staged + rows * cols) = (vec){0};
                source = (const char *)staged;
                stride = cols * sizeof(real);
            }
            for (Index c = 0; c < cols; c += LANES)
                place(recipe, row + i, col + j + c, rows, cols - c, source + c * sizeof(real),
                      stride, panel_of(tile, j + c) + i * tile->row_step, tile->row_step);
        }
    }
}

static void load_by_columns(const Matrix *X, const Recipe *recipe, Index row, Index col,
                            const Tile *tile)
{
    real staged[LANES * RUN];
    for (Index j = 0; j < tile->cols; j += LANES) {
        const Index cols = smaller(LANES, tile->cols - j);
        for (Index i = 0; i < tile->rows; i += RUN) {
            const Index rows = smaller(RUN, tile->rows - i), step = tile->row_step;
            const char *source = X->data + (row + i) * X->row_stride + (col + j) * X->col_stride;
            Index stride = X->col_stride;
            for (Index c = 0; c < cols && X->itemsize < sizeof(real); c++)
                prefetch_run(source + (c + LANES) * stride, rows * X->itemsize);
            if (!is_real(X, X->row_stride) || rows % LANES) {
                for (Index c = 0; c < cols; c++) {
                    AT(staged + c * RUN + (rows - 1) / LANES * LANES) = (vec){0};
                    convert(X, source + c * stride, X->row_stride, rows, staged + c * RUN);
                }
                source = (const char *)staged;
                stride = RUN * sizeof(real);
            }
            real *out = panel_of(tile, j) + i * step;
            for (Index r = 0; r < rows; r += LANES) {
                vec square[LANES];
                UNROLLED for (int c = 0; c < LANES; c++)
                    square[c] = c < cols ? AT(source + c * stride + r * sizeof(real)) : (vec){0};
                transpose(square);
                UNROLLED for (int c = 0; c < LANES; c++) AT(out + (r + c) * step) = square[c];
            }
            place(recipe, row + i, col + j, rows, cols, (const char *)out, step * sizeof(real), out,
                  step);
        }
    }
}

/* The tile has room for its rows rounded up to ROW_GROUP. */
static void load(const Matrix *X, const Recipe *recipe, Index row, Index col, const Tile *tile)
{
    if (!is_column_major(X) || X->rows == 1)
        load_by_rows(X, recipe, row, col, tile);
    else
        load_by_columns(X, recipe, row, col, tile);
}

/* What takes a row of this squared length to length / radius, or to 1 if that is less. It is zero
 * for a row that is not finite, or too long for its inverse length to be a normal number. */
INLINE real clipping_root(double squares, double radius)
{
    const double length = sqrt(squares), margin = 1 - (BITS == 32 ? 0x1p-21 : 0x1p-40);
    return length < (BITS == 32 ? 1e30 : 1e150) ? margin / (length > radius ? length : radius) : 0;
}

INLINE double sum_of_squares(const real *x, Index count)
{
    typedef VECTOR(double, LANES) wide;
    wide sums = {0};
    for (Index j = 0; j < count; j += LANES) {
        const wide y = __builtin_convertvector(load_some(x + j, count - j), wide);
        sums += y * y;
    }
    double total = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    return total;
}

static void clip_rows(const Matrix *X, const Recipe *recipe, Index row, Index rows, void *roots)
{
    real staged[RUN];
    for (Index i = row; i < row + rows; i++) {
        const char *source = X->data + i * X->row_stride;
        double squares = 0;
        if (is_real(X, X->col_stride))
            squares = sum_of_squares((const real *)source, X->cols);
        else
            for (Index j = 0; j < X->cols; j += RUN) {
                convert(X, source + j * X->col_stride, X->col_stride, smaller(RUN, X->cols - j), staged);
                squares += sum_of_squares(staged, smaller(RUN, X->cols - j));
            }
        ((real *)roots)[i] = clipping_root(squares, recipe->radius);
    }
}
