# Two dense blocks side by side, loaded into one tile without being joined first.


cdef class RowsBeside(DenseRows):
    cdef Matrix right
    cdef Recipe right_recipe

    def __init__(self, blocks, recipe, Index first=0):
        self.X, self.right = view(blocks.left), view(blocks.right)
        self.rows, self.cols, self.owners = self.X.rows, self.X.cols + self.right.cols, (blocks, recipe)
        self.read_recipe(recipe, first)
        if self.right.rows != self.rows or self.recipe.transposed or self.recipe.radius:
            raise ValueError("expected the same rows, neither transposed nor clipped")
        cdef Index skip = self.X.cols * self.itemsize
        self.right_recipe = self.recipe
        self.right_recipe.pivot = advanced(self.recipe.pivot, skip)
        self.right_recipe.factor = advanced(self.recipe.factor, skip)
        self.right_recipe.fill = advanced(self.recipe.fill, skip)

    cdef void fetch(self, Index row, Index col, const Tile *slab) noexcept nogil:
        cdef Index lanes = self.kernels.lanes, split = self.X.cols, stop = col + slab.cols
        cdef Index start = max(col, round_up(split, lanes))
        cdef Tile part = slab[0]
        if col < split:
            part.cols = min(stop, split) - col
            self.kernels.load(&self.X, &self.recipe, row, col, &part)
        if col < split < min(start, stop):
            self.fetch_seam(row, min(start, stop) - split, slab, self.entry(slab, split - col))
        if start < stop:
            part.data, part.cols = self.entry(slab, start - col), stop - start
            self.kernels.load(&self.right, &self.right_recipe, row, start - split, &part)

    cdef char *entry(self, const Tile *slab, Index col) noexcept nogil:
        cdef Index lanes = self.kernels.lanes
        return <char *>slab.data + (col // lanes * slab.panel_step + col % lanes) * self.itemsize

    cdef void fetch_seam(self, Index row, Index cols, const Tile *slab, char *out) noexcept nogil:
        """The right block's part of the panel that both share."""
        cdef Index size = self.itemsize, first, i
        cdef double values[GRAM_ROWS * 8]  # a cache line for each row
        cdef Tile seam = Tile(&values[0], 0, cols, self.kernels.lanes, 0)
        for first from 0 <= first < slab.rows by GRAM_ROWS:
            seam.rows = min(GRAM_ROWS, slab.rows - first)
            self.kernels.load(&self.right, &self.right_recipe, row + first, 0, &seam)
            for i in range(seam.rows):
                memcpy(out + (first + i) * slab.row_step * size, <char *>values + i * seam.row_step * size,
                       cols * size)

    cdef void look_ahead(self, Lookahead ahead[2], Index row, Index rows, Index multiplies) noexcept nogil:
        cdef Index share = multiplies * self.X.cols // self.cols
        ahead[0] = rows_ahead(&self.X, row, rows, self.X.cols, share)
        ahead[1] = rows_ahead(&self.right, row, rows, self.right.cols, multiplies - share)
        ahead[0].then = ahead + 1
