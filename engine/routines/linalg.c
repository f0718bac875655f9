// The routines of linear algebra. Lua asks for each by the name that it has in messages.
#include "routines/routines.h"

#include "routines/linalg_batch.h"

#define LINALG_ROUTINES(X)                                                                                             \
  X(lu) X(solve) X(det) X(adjugate) X(cholesky) X(qr) X(complete_qr) X(eigh) X(eig) X(svd) X(full_svd) X(lstsq)

#define X(id) extern const routine linalg_##id;
LINALG_ROUTINES(X)
#undef X

#define X(id) &linalg_##id,
const routine *const linalg_routines[] = {LINALG_ROUTINES(X) NULL};
