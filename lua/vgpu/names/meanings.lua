-- What each option means, for vg.help. A spec checks that none is missing.
--
--   [names]                       opens a section for functions, a whole @group, or * for all; the narrowest wins
--   option = example | meaning    the first option's example goes into the call that help shows
--   +option = example | meaning   one that the signature does not list
--   > vg.f(x, {k = 1})            a call to show in place of that one
--
-- An indented line continues the one above it.

return [==[
[*]
axis = 2 | the axis to work along, from 1, or from -1 at the end
keepdims = true | true keeps each reduced axis, with size 1
dtype = "float32" | the result's dtype
device = "gl" | where the result lives: "cpu" or "gl"
copy = true | accepted as in NumPy; tensors never change, so a copy cannot be told from the original
order = "F" | "C" takes the elements by rows (the default), and "F" by columns
rtol = 1e-6 | the difference allowed, as a part of the second value's size
atol = 1e-9 | the difference allowed on top of that
equal_nan = true | whether NaN counts as equal to NaN
fastmath = true | true lets the last bits of results change, for speed
max_bytes = 2^32 | the most that the file may expand to, in place of the usual limit
offset = 1 | which diagonal: 0 is the main one, and those above it are positive
bins = 20 | how many bins, their edges, or the name of a rule such as "auto"
range = {0, 1} | {low, high}: the span that the bins cover; by default, that of the data
density = true | true scales the counts so that their integral is 1
bitorder = "little" | "big" puts the first value in a byte's highest bit (the default), and "little" in its lowest

[@reduce @statistics logsumexp linalg.vector_norm norm trim_zeros flip size]
axis = 2 | an axis or a list of them, from 1, or from -1 at the end; by default all
[@reduce @statistics]
dtype = "float64" | the dtype to compute in and return
where = mask | a mask of the elements that take part
initial = 0 | a value to start from, as if it were one more element
ddof = 1 | what is taken off the count before dividing by it: 1 gives the sample's variance
correction = 1 | another name for ddof
mean = m | the mean, if it is known already, with its axes kept
[argmax argmin nanargmax nanargmin cumsum cumprod nancumsum nancumprod cummax cummin append compress delete insert take]
axis = 2 | the axis to work along, from 1, or from -1 at the end; by default x is flattened
[repeat roll packbits unpackbits unique]
axis = 1 | the axis to work along, from 1, or from -1 at the end; by default x is flattened
[associative_scan]
reverse = true | true runs from the last item to the first
axis = 2 | the axis to run along (1)
[segment_sum]
num_segments = 10 | how many segments the result has; a traced call needs it

[@statistics]
weights = w | how much each element counts
method = "nearest" | how a place between two elements is read: "linear" (the default), "lower", "nearest" or another of
  NumPy's
rowvar = false | false takes each column for a variable, and not each row
y = y | more variables, laid out as x is
[average]
returned = true | true also returns the sum of the weights
[bincount]
minlength = 10 | the fewest counts to return
length = 10 | exactly how many counts to return
[cov]
bias = true | true divides by n, and not by n - 1
fweights = counts | how often each observation occurred
aweights = w | how much each observation is trusted
[interp]
left = 0 | the value before the first point; by default, that point's
right = 0 | the value after the last point; by default, that point's
period = 360 | makes x wrap round with this period

[trim_zeros]
trim = "b" | which ends to trim: "f" the front, "b" the back, "fb" both (the default)
[angle]
deg = true | true gives degrees, and not radians
[complex]
imag = 1 | the imaginary part (0)
[real_if_close]
tol = 1000 | how large an imaginary part may be: in epsilons if it is above 1, and otherwise as it is
[cross]
axisa = 1 | the axis along which a's vectors lie (-1)
axisb = 1 | the same for b
axisc = 1 | the same for the result
axis = 1 | sets all three
[tensordot linalg.tensordot]
axes = 1 | how many of a's last axes meet b's first (2), or {a's axes, b's axes}
[einsum]
+dtype = "float64" | the dtype to compute in and return
+optimize = true | accepted as in NumPy; the order of the products is always chosen for speed
> vg.einsum("ij,jk->ik", a, b, {dtype = "float64"})
[fori_loop]
step = 2 | what is added to i at each turn (1)
[scan]
length = 10 | the number of turns, which is needed when xs is nil
reverse = true | true runs from the last item to the first
[while_loop]
max_steps = 100 | the most turns that it may take; reverse-mode derivatives need it
[unpackbits]
count = 5 | how many bits to keep or, if it is negative, to drop from the end

[@convolution]
stride = 2 | the step between windows: 1 for a convolution, and the window's size for pooling
padding = 1 | how much is added at each side (0); a convolution also takes "same" and "valid"
dilation = 2 | the step between a window's items (1)
groups = 2 | how many sets the channels are split into, each with filters of its own (1)
bias = b | a number to add for each output channel
ceil_mode = true | true keeps a last window that hangs over the end
count_include_pad = false | false leaves the padding out of the mean
mode = "same" | "full" gives every overlap, "same" the longer vector's length, and "valid" only whole overlaps
[conv_transpose2d]
stride = 2 | how far apart the input's items land in the result (1)
padding = 1 | how much is cut from each side of the result (0)
output_padding = 1 | how much is added to the end of each axis of the result (0)
> vg.conv_transpose2d(x, weight, {stride = 2})

[@neural]
weight = w | a factor for each feature
bias = b | a number to add to each feature
eps = 1e-6 | what is added to the variance, so that it is never 0 (1e-5)
[rms_norm]
eps = 1e-6 | what is added to the mean square; by default the epsilon of float64 or, for narrower types, of float32
[batch_norm]
running_mean = mean | each channel's mean over past batches: a Ref, which training updates, or otherwise a tensor too
running_var = variance | the same for the variance
training = true | true normalises by the batch's own statistics, and updates the running ones if they are given
momentum = 0.01 | the part of the running statistics that each batch replaces (0.1)
> vg.batch_norm(x, mean, variance, weight, bias, {training = true})
[dropout]
p = 0.1 | the probability that an element is zeroed (0.5)
training = false | false returns x as it is
key = key | a key from vg.random.key; without one, the draw comes from the global stream
[interpolate]
size = {64, 64} | the new length of each axis after the channels, or one for all
scale_factor = 2 | what those lengths are multiplied by, in place of a size; the products are rounded down
mode = "bilinear" | "nearest" (the default), "nearest-exact", "linear", "bilinear", "bicubic", "trilinear" or "area"
align_corners = true | true lines up the centres of the first and last items, and not their outer edges
recompute_scale_factor = true | true spaces the samples by the ratio of the lengths, and not by scale_factor itself
antialias = true | true averages over what shrinking would skip, for "bilinear" and "bicubic"
[cross_entropy]
weight = w | how much each class counts; the mean then divides by the targets' total weight
ignore_index = 0 | a class that marks the targets to leave out (-100)
reduction = "sum" | "mean" (the default), "sum", or "none" for a loss for each target
label_smoothing = 0.1 | the part of each target that is spread evenly over all classes (0)

[@optim]
lr = 0.01 | the learning rate (1e-3), or a function that gives it from the step's number, which is a tensor, from 1
momentum = 0.9 | the part of the last step's direction that is kept (0)
dampening = 0.1 | the part of each gradient that is left out of that direction (0)
weight_decay = 1e-4 | the multiple of each parameter that is added to its gradient (0)
nesterov = true | true uses Nesterov's momentum
maximize = true | true climbs the gradient
betas = {0.9, 0.95} | how slowly the means of the gradients, and of their squares, change ({0.9, 0.999})
eps = 1e-6 | what is added to the root of the mean square (1e-8)
amsgrad = true | true divides by the largest mean square so far
[optim.adamw]
weight_decay = 0.1 | each step shrinks the parameters by lr times this (0.01)

[@creation]
shape = {2, 3} | the result's shape
num = 11 | how many numbers (50)
endpoint = false | false leaves stop out
axis = -1 | where the new axis goes, when start and stop are tensors (1)
[@creation @matrices]
k = 1 | which diagonal: 0 is the main one, and those above it are positive
m = 4 | the number of columns; by default n
[arange]
stop = 10 | where to stop, which is left out; without it, the first argument is the stop and the start is 0
step = 2 | the spacing (1)
> vg.arange(0, 10, {step = 2})
[array]
ndmin = 2 | the fewest dimensions; axes of size 1 are added in front
[frombuffer]
dtype = "uint8" | the dtype of the elements
count = 16 | how many elements to read
offset = 4 | how many bytes to pass over first
[linspace]
retstep = true | true also returns the spacing
[logspace]
base = 2 | the number that is raised to each power (10)
[meshgrid]
+indexing = "ij" | "xy" swaps the first two axes, as pictures want (the default); "ij" keeps the vectors' order
+sparse = true | true gives thin tensors that broadcast to the grid
+copy = true | accepted as in NumPy; it changes nothing
> vg.meshgrid(x, y, {indexing = "ij"})
[dist.all_gather]
tiled = true | true joins the parts along their first axis, in place of a new one
[dist.broadcast]
root = 2 | the rank whose tree everyone gets (1)

[clip]
min = 0 | the lowest value; by default there is none
max = 1 | the highest value; by default there is none
[elu celu]
alpha = 0.5 | the result tends to -alpha far below 0 (1)
[leaky_relu]
alpha = 0.2 | the slope below 0 (0.01)
[gelu]
approximate = false | false uses erf, in place of the tanh form
[scaled_dot_product_attention]
is_causal = true | true lets query i see only the keys 1 to i
attn_mask = mask | bools that are true where a query may see a key, or floats to add to the scores
dropout_p = 0.1 | the chance that each weight is dropped (0)
scale = 1 | what the scores are multiplied by; by default 1 over the root of the size of q's last axis
enable_gqa = true | true lets k and v have fewer heads than q, on axis -3; each serves a group of adjacent heads
[hardtanh]
min_val = 0 | the lowest value (-1)
max_val = 6 | the highest value (1)
[nan_to_num]
nan = -1 | what NaN becomes (0)
posinf = 1e9 | what infinity becomes; by default the largest float
neginf = -1e9 | what minus infinity becomes; by default the lowest float
> vg.nan_to_num(x, {nan = -1})
[round]
decimals = 2 | how many decimals to keep (0); -1 rounds to tens
[where]
x = a | the values where the condition is true
y = b | the values elsewhere
> vg.where(condition, x, y)
[@exchange]
copy = false | false shares the source's memory, which must then not change
versioned = true | true for a DLManagedTensorVersioned

[@fft]
n = 256 | the length of the signal; the input is cut, or filled out with zeros, to suit
s = {64, 64} | the same as a length for each axis
axes = {1, 2} | the axes to work along
norm = "ortho" | which direction is divided by n: "backward" (the default), "forward", or "ortho" for the root of n in
  both
d = 0.01 | the spacing of the samples (1)

[fromfile]
dtype = "int16" | the dtype of the elements
count = 100 | how many to read; by default all
sep = "," | what separates the numbers, if the file is text
offset = 128 | how many bytes to pass over first
[tofile]
sep = "," | writes text, with this between the numbers
format = "%.3f" | the format of each number in that text
[load]
names = {"w"} | reads only these arrays of an archive
metadata = true | true also returns the metadata of a .safetensors file
nested = true | true makes nested tables and lists of dotted names, such as "layers.1.w"
[save]
compress = true | true compresses a .npz file
metadata = {step = "7"} | strings by name, to keep in a .safetensors file
nested = true | true names each tensor of a list, even where the whole table could be saved flat
[loadtxt]
delimiter = ";" | what separates the cells; by default it is detected
skiprows = 2 | how many lines to pass over first
usecols = {1, 3} | the columns to keep, from 1, or from -1 at the end
decimal = "," | the decimal mark, "." or ","; by default it is detected
max_rows = 100 | how many rows of values to read
unpack = true | true gives a row for each column
comments = "#" | what starts a comment; only "#"
na_values = {-999} | more strings or numbers that mean a missing value
skip_footer = 1 | how many lines to leave out at the end
skip_lines = {2} | other lines to pass over, counted from the file's first
[savetxt]
fmt = "%.3f" | the format of a number, or a list with one for each column ("%.18e")
delimiter = "," | what goes between cells (a space)
newline = "\r\n" | what ends a line
header = "run 7" | text for the top of the file
footer = "end" | text for the bottom
comments = "" | what goes before each line of those ("# ")
names = {"t", "y"} | a row of column names
[imread]
dtype = "uint16" | "uint16" keeps all the bits of a PNG; a TIFF keeps its own dtype unless another is given
pages = {1, 100} | {first, last} of a TIFF's pages, from 1 or back from -1; or one page, which then has no axis
> vg.imread("stack.tif", {pages = {1, 100}})
[imwrite]
quality = 80 | of a JPEG, from 1 to 100 (90)
compression = "deflate" | of a TIFF: "none" (the default), "deflate", "lzw", "zstd" or "packbits"
bigtiff = true | true writes a BigTIFF even when the file is small enough to do without
stack = true | whether the first of three axes is a TIFF's pages; by default it is, if the last is longer than 4
> vg.imwrite("stack.tif", x, {compression = "deflate"})

[fit]
initial = {a = 1} | starts by name, each a number or one for each model; otherwise a parameter's estimate, or its
  default
estimator = "poisson" | "lse" for least squares (the default), "poisson", "gamma", "binomial", or a function (observed,
  model) that gives a point's loss
weights = w | 1 / sigma^2 for each point, or its number of trials for "binomial"; a weight of 0 leaves a point out
max_iterations = 1000 | the most steps from one start, for each model (200)
tolerance = 1e-6 | the relative fall in the cost under which a model has converged; by default the root of the dtype's
  epsilon
progress = false | false turns off the progress bar
device = "gl" | where to run; by default, where the data is
bounds = {a = {0, 10}} | {low, high} by name, in place of those declared; an end is a number, one for each model, or nil
fixed = {"b"} | the parameters to hold at their starts; {b = false} frees one that was declared with fit = false
covariance = true | true adds the covariance matrix of the parameters to the result
absolute_sigma = true | true trusts the weights, and does not scale the errors by the scatter of the residuals
> local r = vg.fit(vg.models.gaussian, {x}, y, {bounds = {sigma = {0.1, 5}}});
  print(r.parameters.x0, r.stderr.x0, r.cost, r.iterations, r.converged, r.reasons[r.status:item()])
[vectorize]
> local soft = vg.vectorize(function(x, k) if x > k then return x - k end return 0 end); print(soft(vg.arange(5), 2))
[kernel]
> local count = vg.kernel(function(i, bins, x) bins:addupdate(1, math.floor(x[i]) + 1) end);
  count({#x}, vg.ref(vg.zeros(10)), x)
[ufunc]
+variables = {"x"} | the names of the first arguments, which have a value for each point
+data = {"base"} | the names of the next, which have a value for each model and point
+parameters = {{"a", 1}} | {name, default} for each of the next, which have a value for each model; for fit, one may add
  bounds = {low, high}, fit = false, or estimate = function(observed, variables...)
+constants = {"table"} | the names of the last arguments: whole tables or tensors, which the function indexes
+fastmath = true | true lets the last bits of results change, for speed
+like = other | a ufunc from which to inherit whatever is left out
> local line = vg.ufunc{function(x, a, b) return a * x + b end, variables = {"x"}, parameters = {{"a", 1}, {"b", 0}}};
  print(line(vg.arange(3), {a = {1, 2}}))
[@models]
shape = "rotated" | "round" has one sigma (the default), "elliptical" sigma_x and sigma_y, and "rotated" an angle too
integrated = true | true integrates over each pixel, and makes amplitude the peak's total; otherwise it is sampled at
  the pixel's middle
pixel = 0.1 | the side of a pixel in the variables' units, when integrating (1)
[models.gaussian]
> vg.fit(vg.models.gaussian{integrated = true}, {x}, counts)
[models.gaussian2d]
> vg.fit(vg.models.gaussian2d{shape = "elliptical", integrated = true}, {x, y}, images)
[models.exponential]
n = 2 | the number of terms (1)
> vg.fit(vg.models.exponential(2), {t}, y)

[@indexing]
size = 10 | a fixed number of results, which lets it be traced
fill_value = 1 | the position that fills them out to that size (1)
mode = "clip" | what a position out of range does: "raise" (the default), "wrap" or "clip"
[ds]
step = 2 | the distance between the items (1)
[indices]
sparse = true | true gives a thin tensor for each axis, and they broadcast together
[select]
default = -1 | the value where no condition is true (0)

[linalg.cholesky]
upper = true | true reads and returns the upper triangle
[linalg.cond]
p = 1 | the order of the matrix norm (2)
[@linalg]
UPLO = "U" | which triangle of a is read: "L" the lower (the default), or "U"
rcond = 1e-10 | singular values up to this part of the largest count as 0
rtol = 1e-10 | singular values up to this part of the largest count as 0
tol = 1e-10 | singular values up to this count as 0
hermitian = true | true says that a is Hermitian
ord = 1 | which norm: a power, vg.inf or its negative, or for matrices "fro" or "nuc"
[linalg.norm]
axis = 2 | one axis for vector norms, or two for matrix norms
[linalg.qr]
mode = "complete" | "reduced" (the default), "complete" for a square q, or "r" for r alone
[linalg.solve_triangular]
trans = "T" | solves with a itself ("N", the default), its transpose ("T") or its adjoint ("C")
lower = true | true reads the lower triangle, and not the upper
unit_diagonal = true | true takes the diagonal for ones, without reading it
[linalg.svd]
full_matrices = false | false gives only as many columns of u and rows of vh as there are singular values
compute_uv = false | false returns s alone
[linalg.tensorinv]
ind = 1 | how many of the first axes are summed over (2)
[linalg.tensorsolve]
axes = {1} | the axes of a to move to its end first
[@matrices]
axis1 = 2 | the axis of the matrices' rows (1)
axis2 = 3 | the axis of their columns (2)
[diag_indices]
ndim = 3 | the number of axes (2)
[fill_diagonal]
wrap = true | true starts the diagonal again below each square of a tall matrix
[rot90]
k = 2 | the number of quarter turns (1)
axes = {2, 3} | the plane to turn in ({1, 2})

[cumulative_prod cumulative_sum]
include_initial = true | true puts the total of no elements first
[diff]
n = 2 | how many times to take differences (1)
prepend = 0 | values to put before x first
append = 0 | values to put after x first
[ediff1d]
to_end = 0 | values to put after the differences
to_begin = 0 | values to put before them
[gradient]
+axis = 1 | an axis or a list of them; by default all, with a result for each
+edge_order = 2 | the order of the differences at the ends: 1 (the default) or 2
> vg.gradient(y, x, {edge_order = 2})
[trapezoid]
x = t | where the samples are
dx = 0.1 | their spacing, if x is not given (1)
[unwrap]
discont = 4 | the largest jump to leave alone; by default half a period
period = 360 | the period (2 pi)

[@ordering]
kind = "stable" | accepted as in NumPy; it changes nothing
stable = true | accepted as in NumPy; equal elements always keep their order
descending = true | true puts the largest first
[argpartition partition]
kind = "introselect" | accepted as in NumPy; it changes nothing
[digitize]
right = true | true puts a value that is on an edge in the bin below it
[searchsorted]
side = "right" | "left" places a value before its equals (the default), and "right" after them
sorter = positions | the positions that sort the vector, if it is not in order itself
[topk]
largest = false | false gives the smallest
sorted = true | accepted as in PyTorch; they always come in order
[@sets]
assume_unique = true | true promises that no element is repeated, which can save time
return_indices = true | true also returns their first positions in a and in b
return_index = true | true also returns where each first occurs
return_inverse = true | true also returns the positions that rebuild x from them
return_counts = true | true also returns how often each occurs
equal_nan = false | false keeps each NaN apart
sorted = true | accepted as in NumPy; they always come in order
invert = true | true asks whether each is not among them
kind = "sort" | accepted as in NumPy; it changes nothing
[unique]
> vg.unique(x, {return_counts = true})

[@plots]
y = y | the values; without it, x is drawn against 1, 2, ...
style = "o-" | a marker (o . x + s ^), a line (- or --), or both; or a list with one for each series
label = "measured" | the name in the legend, or a list with one for each series
color = "red" | a name or "#rrggbb", or a list with one for each series
grid = false | false leaves out the grid lines
xlim = {0, 1} | {low, high} of the x axis; either may be nil
ylim = {0, 1} | {low, high} of the y axis; either may be nil
xscale = "log" | "linear" or "log"
yscale = "log" | "linear" or "log"
title = "Run 7" | text above the picture
xlabel = "time" | text for the x axis
ylabel = "speed" | text for the y axis
file = "a.svg" | writes to a .svg, .png or .txt file, in place of the terminal
width = 600 | in pixels, or in characters for text
height = 400 | in pixels, or in lines for text
baseline = 1 | the value that the bars start from
yerr = sigma | error bars along y: a number, one for each point, or {low = below, high = above}
xerr = sigma | the same along x
c = z | a value for each point, which gives its marker a colour from the map
cmap = "magma" | the colour map: "viridis" (the default), "gray", "magma" or "coolwarm"
vmin = 0 | the value at the low end of the map
vmax = 1 | the value at its high end
norm = "log" | "log" spaces the colours by the logarithm
colorbar = false | false leaves out the colour bar
origin = "lower" | "lower" puts row 1 at the bottom
extent = {0, 1, 0, 1} | {left, right, bottom, top}: what the axes show in place of positions
aspect = "auto" | "auto" fills the page, where cells are otherwise square
[plot]
> vg.plot(x, y, {style = "o-", yerr = sigma, file = "a.svg"})
[scatter]
> vg.scatter(x, y, {c = z, cmap = "magma"})

[polyder polyint]
m = 2 | how many times (1)
k = {1} | the constants of integration, first to last (0)
[polyfit]
rcond = 1e-10 | singular values up to this part of the largest count as 0
full = true | true also returns what lstsq says of the fit
w = 1 / sigma | a weight for each residual, before it is squared
cov = true | true also returns the covariance of the coefficients
[vander]
N = 3 | the number of columns; by default the length of x
increasing = true | true makes the powers rise from 0

[discharge]
should_discharge = {true, false} | a flag for each input: only those Refs become values
[jit]
static = {2} | the positions of arguments to leave untraced; each new value of one compiles again
donate = {1} | the positions of arguments to free, so that their memory can be used again
[@transforms]
argnums = 2 | the position of the argument to differentiate by (1), or a list of them
has_aux = true | true says that f returns a second value, which is passed through
holomorphic = true | true promises that f is holomorphic, and allows complex results
in_axes = {1, false} | the axis to map over, or a list with one for each argument; false shares an argument
out_axes = 2 | where the mapped axis goes in the results (1)
[@refs]
index = {1, 2} | the part to touch, written as inside x[...]; by default all
pin = true | true keeps it in host memory that never moves, so that :data() can be written to

[@random]
key = key | a key from vg.random.key; without one, the draw comes from the global stream
shape = {100} | the shape of the draw
loc = 5 | where the distribution is centred (0)
scale = 2 | how far it spreads (1)
low = -1 | the lowest value
high = 10 | the top of the range
p = 0.3 | the probability of success (0.5)
a = 2 | the first shape parameter (1)
b = 5 | the second shape parameter (1)
lam = 4 | the mean (1)
alpha = {1, 2, 3} | the concentration of each component
[random.binomial]
n = 10 | the number of trials (1)
[random.choice]
replace = false | false draws no item twice
p = chances | the probability of each item; by default they are equal
[random.multivariate_normal]
mean = {0, 0} | the mean vector (0)
cov = {{1, 0}, {0, 1}} | the covariance matrix
method = "eigh" | how that is factored: "cholesky" (the default), or "eigh" if it is singular
[random.randint]
> vg.random.randint(shape, {low = 1, high = 7})
[random.split]
n = 4 | how many keys (2)

[expand_dims stack]
axis = 2 | where the new axis goes in the result (1)
[squeeze]
axis = 1 | the axes of size 1 to drop; by default all of them
[pad]
mode = "edge" | how the borders are filled ("constant")
constant_values = 1 | the value for "constant" (0), in the forms that pad_width takes
end_values = 1 | where "linear_ramp" ends (0)
stat_length = 3 | how many items at each edge "maximum", "minimum", "mean" and "median" look at; by default all
reflect_type = "odd" | "odd" also mirrors the values about the edge's, for "reflect" and "symmetric"
[repeat]
> vg.repeat_(x, 3, {axis = 1})
[rollaxis]
start = 2 | the axis to put it before (1)
[transpose]
+axes = {2, 1, 3} | the old axes in their new order; by default they are reversed
> vg.transpose(x, {2, 1, 3})

[clear]
disk = true | true empties the cache on disk too
[config]
device = "gl" | where new tensors live: "cpu", "gl", or "auto" (the default), which sends large work to a GPU
dtype = "float32" | the default float ("float64")
threads = 4 | how many threads a kernel may use
cache_dir = "cache" | the folder of compiled kernels
gpu_threshold = 2^20 | the work, in additions, above which "auto" uses a GPU
software_gpu = true | true lets "auto" choose a software renderer
compile = "wait" | whether a call waits for the C compiler: "auto", "wait" or "background"
collect = false | false leaves Lua's collector alone until an allocation fails
[register]
doc = "Twice x." | the summary that help shows
[addcdiv addcmul]
value = 0.5 | the factor of what is added (1)
[addmm]
beta = 0.5 | the factor of x (1)
alpha = 2 | the factor of the product (1)
[norm]
p = 1 | the order of the norm (2)
[can_cast]
casting = "same_kind" | the rule: "safe" (the default), "same_kind", "no", "equiv" or "unsafe"
[set_printoptions]
precision = 3 | the most decimals to show (8)
threshold = 100 | the size past which a tensor is elided (1000)
edgeitems = 2 | the items to keep at each end of an axis then (3)
linewidth = 120 | the width of a line (80)
suppress = true | true shows small numbers without exponents
]==]
