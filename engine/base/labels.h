// Short texts that are kept, once each, for as long as the library is loaded, so that anything may point to them.
#pragma once

// NULL, with no error, once there is no room for more.
const char *label_for(const char *words);
