-- Which module defines each name, so that a first use loads no other.
-- Written by `make reference` from the definitions in lua/vgpu/ops/: edit those.

return {
  {
    "activations",
    " celu glu hardsigmoid hardswish hardtanh log_sigmoid logit relu6 selu xlogy ",
  },
  {
    "assembly",
    " append array_equiv atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_shapes column_stack "
      .. "dsplit dstack hsplit hstack resize trim_zeros vsplit vstack ",
  },
  {
    "batching",
    " vmap ",
  },
  {
    "complex",
    " angle complex conj conjugate imag iscomplex iscomplexobj isreal isrealobj real real_if_close "
      .. "view_as_complex view_as_real ",
  },
  {
    "contractions",
    " cross einsum inner kron matvec tensordot vdot vecdot vecmat ",
  },
  {
    "control",
    " cond fori_loop scan switch while_loop ",
  },
  {
    "conversion",
    " astype bitcast data eval free is_ref is_tensor item to tobytes tolist view ",
  },
  {
    "convolution",
    " avg_pool1d avg_pool2d conv1d conv2d convolve correlate max_pool1d max_pool2d ",
  },
  {
    "creation",
    " arange array asarray empty empty_like eye frombuffer full full_like identity meshgrid ones ones_like tri "
      .. "tril triu zeros zeros_like ",
  },
  {
    "custom",
    " custom_jvp custom_vjp ",
  },
  {
    "derivatives",
    " grad hessian jacfwd jacrev jvp stop_gradient value_and_grad vjp ",
  },
  {
    "dist",
    " dist.all_gather dist.all_sum dist.barrier dist.broadcast dist.rank dist.size ",
  },
  {
    "elementwise",
    " abs absolute acos acosh add allclose array_equal asin asinh atan atan2 atanh bitwise_and bitwise_invert "
      .. "bitwise_or bitwise_xor cbrt ceil clip copysign cos cosh divide elu eq equal erf erfc exp exp2 expm1 fabs "
      .. "floor floor_divide fmax fmin fmod ge gelu greater greater_equal gt hypot isclose isfinite isinf isnan le "
      .. "leaky_relu left_shift less less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or "
      .. "logical_xor logistic lt maximum minimum mish mod multiply ne negative not_equal positive pow power "
      .. "reciprocal relu remainder right_shift rint round rsqrt sigmoid sign signbit silu sin sinh softplus "
      .. "softsign sqrt square subtract swish tan tanh true_divide trunc where ",
  },
  {
    "exchange",
    " from_dlpack to_dlpack ",
  },
  {
    "fft",
    " fft.fft fft.fft2 fft.fftfreq fft.fftn fft.fftshift fft.hfft fft.ifft fft.ifft2 fft.ifftn fft.ifftshift "
      .. "fft.ihfft fft.irfft fft.irfft2 fft.irfftn fft.rfft fft.rfft2 fft.rfftfreq fft.rfftn ",
  },
  {
    "files",
    " fromfile load loadtxt save savetxt savez savez_compressed tofile ",
  },
  {
    "fitting",
    " fit ",
  },
  {
    "floats",
    " frexp isneginf isposinf ldexp modf nan_to_num nextafter spacing ",
  },
  {
    "formulas",
    " deg2rad degrees float_power heaviside i0 logaddexp2 rad2deg radians sinc ",
  },
  {
    "images",
    " imread imwrite ",
  },
  {
    "indexing",
    " at ds flatnonzero nonzero take take_along_axis ",
  },
  {
    "integers",
    " bitwise_count divmod gcd lcm packbits unpackbits ",
  },
  {
    "kernels",
    " ufunc vectorize ",
  },
  {
    "libm",
    " exp10 fdim fma gamma j0 j1 jn lgamma logb nearbyint tgamma y0 y1 yn ",
  },
  {
    "linalg",
    " linalg.cholesky linalg.cond linalg.cross linalg.det linalg.diagonal linalg.eig linalg.eigh linalg.eigvals "
      .. "linalg.eigvalsh linalg.inv linalg.lstsq linalg.matmul linalg.matrix_norm linalg.matrix_power "
      .. "linalg.matrix_rank linalg.matrix_transpose linalg.multi_dot linalg.norm linalg.outer linalg.pinv linalg.qr "
      .. "linalg.slogdet linalg.solve linalg.solve_triangular linalg.svd linalg.svdvals linalg.tensordot "
      .. "linalg.tensorinv linalg.tensorsolve linalg.trace linalg.vecdot linalg.vector_norm ",
  },
  {
    "matrices",
    " diag diag_embed diag_indices diag_indices_from diagflat diagonal fliplr flipud rot90 trace tril_indices "
      .. "tril_indices_from triu_indices triu_indices_from ",
  },
  {
    "neural",
    " log_softmax logsumexp one_hot softmax ",
  },
  {
    "numerics",
    " cumulative_prod cumulative_sum diff ediff1d gradient trapezoid unwrap ",
  },
  {
    "ordering",
    " argpartition argsort cummax cummin digitize kthvalue lexsort partition searchsorted sort sort_complex "
      .. "top_k topk ",
  },
  {
    "padding",
    " pad ",
  },
  {
    "plots",
    " bar barh hist imshow plot scatter ",
  },
  {
    "polynomials",
    " poly polyadd polyder polydiv polyfit polyint polymul polysub polyval roots vander ",
  },
  {
    "positions",
    " argwhere fromfunction indices ix_ ravel_multi_index unravel_index ",
  },
  {
    "products",
    " dot matmul outer ",
  },
  {
    "programs",
    " debug_print discard discharge jit make_program run_state run_state_reference tree_map ",
  },
  {
    "random",
    " rand randn random.bernoulli random.bits random.categorical random.choice random.exponential random.fold_in "
      .. "random.gamma random.key random.normal random.permutation random.poisson random.randint random.seed "
      .. "random.split random.uniform ",
  },
  {
    "reduce",
    " all any argmax argmin count_nonzero cumprod cumsum max mean min prod std sum var ",
  },
  {
    "refs",
    " addupdate freeze get ref set swap uninitialized unpin ",
  },
  {
    "selection",
    " apply_along_axis choose compress delete extract insert piecewise select ",
  },
  {
    "sets",
    " intersect1d isin setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse unique_values ",
  },
  {
    "shape",
    " array_split broadcast_to concat concatenate copy expand_dims flatten flip isscalar matrix_transpose "
      .. "moveaxis ndim permute_dims ravel repeat repeat_ reshape roll rollaxis shape size split squeeze stack "
      .. "swapaxes tile transpose unstack ",
  },
  {
    "spaces",
    " bartlett blackman geomspace hamming hanning kaiser linspace logspace ",
  },
  {
    "spellings",
    " amax amin arccos arccosh arcsin arcsinh arctan arctan2 arctanh around as_tensor asanyarray "
      .. "ascontiguousarray bitwise_left_shift bitwise_not bitwise_right_shift bmm broadcast_tensors cadd cat "
      .. "cbitand cbitor cbitxor cdiv cfmod cholesky cinv clamp clone clshift cmax cmin cmul contiguous cpow "
      .. "cremainder crshift csub det detach dim div expandAs expit fix ger hard_sigmoid hard_swish hard_tanh index "
      .. "inverse invert isTensor logsigmoid lshift manualSeed manual_seed maskedSelect matrix_power mm movedim mul "
      .. "mv nDimension nElement neg numel permute pinverse randperm repeatTensor repeat_interleave row_stack rshift "
      .. "sgn slogdet sub swapdims take_along_dim tensor tensor_split totable trapz typeAs unbind unsqueeze viewAs "
      .. "view_as ",
  },
  {
    "statistics",
    " average bincount corrcoef cov histogram histogram2d histogram_bin_edges histogramdd interp median "
      .. "nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile "
      .. "nanstd nansum nanvar percentile ptp quantile ",
  },
  {
    "system",
    " cache_usage clear config devices dispatch has help list_ops register report stats ",
  },
  {
    "testing",
    " testing.assert_allclose testing.assert_array_equal ",
  },
  {
    "torch",
    " addcdiv addcmul addmm byte chunk clamp_max clamp_min cpu double expand expand_as float frac gather half "
      .. "index_select int lerp long masked_fill masked_select narrow norm reshape_as short t type_as unflatten ",
  },
  {
    "types",
    " can_cast finfo get_printoptions iinfo isdtype issubdtype promote_types result_type set_printoptions ",
  },
}
