# Two dense blocks side by side, loaded into one tile without being joined first.


cdef class RowsBeside(DenseRows):
    cdef Matrix right
    cdef Recipe right_recipe
    cdef Scratch seam  # the right block's part of the panel that both share
    cdef Lookahead right_ahead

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
        self.seam = Scratch(GRAM_ROWS * CACHE_LINE)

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
        cdef Index size = self.itemsize, first, i
        cdef Tile seam = Tile(self.seam.data, 0, cols, self.kernels.lanes, 0)
        for first from 0 <= first < slab.rows by GRAM_ROWS:
            seam.rows = min(GRAM_ROWS, slab.rows - first)
            self.kernels.load(&self.right, &self.right_recipe, row + first, 0, &seam)
            for i in range(seam.rows):
                memcpy(out + (first + i) * slab.row_step * size, self.seam.data + i * seam.row_step * size,
                       cols * size)

    cdef Lookahead lookahead(self, Index row, Index multiplies) noexcept nogil:
        cdef Index share = multiplies * self.X.cols // self.cols
        cdef Lookahead ahead = rows_ahead(&self.X, row, self.height, self.X.cols, share)
        self.right_ahead = rows_ahead(&self.right, row, self.height, self.right.cols, multiplies - share)
        ahead.then = &self.right_ahead
        return ahead
