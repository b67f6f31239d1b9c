from .base cimport Scratch, advanced
from .kernels cimport Centring, Columns, Index, Kernels, Lookahead, Matrix, Recipe, Tile, round_up

cdef enum:
    ROWS_BETWEEN_FLUSHES = 2048
    GRAM_ROWS = 256
    NARROW = 12
    NARROW_PITCH = 256 + 32  # room for a tile's rows; odd in cache lines or pairs of them

cdef struct Product:
    const char *W  # cols x p
    char *T        # the tile's rows x p
    char *G        # cols x p
    Index p, live  # columns, with and without their padding
    Centring centring
    double *moments


cdef class Sums:
    cdef char *data

    cdef void flush(self, bint is_last) noexcept nogil


cdef class Rows:
    cdef const Kernels *kernels
    cdef Recipe recipe
    cdef Index rows, cols, itemsize, first
    cdef object owners
    cdef bint takes_narrow  # whether products take fewer columns than a cache line

    cdef read_recipe(self, recipe, Index first)
    cdef const char *along(self, values, bint per_row) except? NULL
    cdef double *moments_of(self, moments) except? NULL
    cdef Sums sums_into(self, G, Index rows, Index p)
    cdef Index start_product(self, const Product *product) except -1
    cdef void multiply(self, const Product *product, Index row, Index rows) noexcept nogil
    cdef Matrix products(self, const Product *job, Index rows) noexcept nogil
    cdef void store(self, const Product *job, const Matrix *out, Index row, Index rows) noexcept nogil


cdef class DenseRows(Rows):
    cdef Matrix X
    cdef Scratch memory, clips, rest_memory
    cdef Columns rest  # the last few columns of W, which would leave most of a vector idle
    cdef Tile tile
    cdef Index height, slab, tile_bytes
    cdef bint panels
    cdef bint keeps_tile  # whether Y'T uses the slabs that Y W loaded, or loads them again

    cdef allocate(self, Index height, Index cols, bint panels, Index copies)
    cdef allocate_for_product(self, const Product *job, bint panels)
    cdef Tile load(self, Index row, Index rows, Index col, Index cols, bint keep,
                   double *moments) noexcept nogil
    cdef void fill(self, const Tile *slab, Index row, Index col, double *moments) noexcept nogil
    cdef void fetch(self, Index row, Index col, const Tile *slab) noexcept nogil
    cdef void look_ahead(self, Lookahead ahead[2], Index row, Index rows, Index multiplies) noexcept nogil
    cdef Index start_product(self, const Product *job) except -1
    cdef void multiply(self, const Product *job, Index row, Index rows) noexcept nogil
    cdef void forward(self, const Tile *Y, const void *W, void *T, Index p, Index live,
                      Lookahead *ahead) noexcept nogil
    cdef void backward(self, const Tile *Y, const void *T, void *G, Index p,
                       Lookahead *ahead) noexcept nogil


cdef inline Columns load_narrow(const Kernels *kernels, const Matrix *X, const Recipe *recipe, Index row,
                                Index rows, char *memory, double *moments) noexcept nogil:
    """Up to 256 rows, padded with zeros to whole vectors."""
    cdef Tile tile = Tile(memory, X.cols, rows, NARROW_PITCH, kernels.lanes)
    kernels.load_narrow(X, recipe, row, &tile)
    if moments:
        kernels.row_moments(&tile, advanced(recipe.root, row * kernels.itemsize), moments)
    return Columns(memory, round_up(rows, kernels.lanes), X.cols, NARROW_PITCH)
