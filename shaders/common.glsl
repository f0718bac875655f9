// What every shader starts with: its uniforms, and access to storage.
//
// The files here, but for maths*.glsl, are cut into sections by "//: NAME" lines, and engine/gl/glsl.c writes out those
// that a shader needs. On the way T becomes the dtype's GLSL type, $D its name, $B its bits, $S whether it is signed,
// and $O an op's name. An element travels as "bits": a uvec2, low word first, whatever its dtype.

//: start
layout(local_size_x = GROUP) in;
layout(location = 0) uniform int first_group; // a large launch takes several dispatches
layout(location = 1) uniform ivec4 words[WORD_QUADS];

#define WORD(i) words[(i) / 4][(i) % 4]
#define WORD_PAIR(i) uvec2(WORD(i), WORD((i) + 1))
#define GROUP_ID (first_group + int(gl_WorkGroupID.x))
#define LOCAL_ID int(gl_LocalInvocationID.x)
#define SYNC() memoryBarrierShared(); barrier()

// Declare a block that is only read, and the function `get` that gives its i-th word or vector of words.
#if TEXELS
#define WORD_INPUT(slot, block, data, get) \
  layout(binding = slot) uniform usamplerBuffer data; \
  uint get(int i) { return texelFetch(data, i).x; }
#define VECTOR_INPUT(slot, block, data, get) \
  WORD_INPUT(slot, block, data, block) \
  uvec4 get(int i) { return uvec4(block(4 * i), block(4 * i + 1), block(4 * i + 2), block(4 * i + 3)); }
#else
#define INPUT(slot, block, data, get, type) \
  layout(std430, binding = slot) readonly buffer block { type data[]; }; \
  type get(int i) { return data[i]; }
#define WORD_INPUT(slot, block, data, get) INPUT(slot, block, data, get, uint)
#define VECTOR_INPUT(slot, block, data, get) INPUT(slot, block, data, get, uvec4)
#endif
// The same for a block of words that is written too.
#define WORD_OUTPUT(slot, block, data, get) \
  layout(std430, binding = slot) buffer block { uint data[]; }; \
  uint get(int i) { return data[i]; }

// Element i of a block of words, by the element's size. Bits above a narrow element are left for to_$D to drop.
#define READ_1(get, i) uvec2(get((i) >> 2) >> ((i) & 3) * 8, 0u)
#define READ_2(get, i) uvec2(get((i) >> 1) >> ((i) & 1) * 16, 0u)
#define READ_4(get, i) uvec2(get(i), 0u)
#define READ_8(get, i) uvec2(get(2 * (i)), get(2 * (i) + 1))

// Other invocations may be writing the rest of the word.
#define WRITE_PART(word, mask, value) { atomicAnd(word, ~(mask)); atomicOr(word, (value) & (mask)); }
#define WRITE_1(block, i, bits) WRITE_PART(block[(i) >> 2], 0xffu << ((i) & 3) * 8, (bits).x << ((i) & 3) * 8)
#define WRITE_2(block, i, bits) WRITE_PART(block[(i) >> 1], 0xffffu << ((i) & 1) * 16, (bits).x << ((i) & 1) * 16)
#define WRITE_4(block, i, bits) { block[i] = (bits).x; }
#define WRITE_8(block, i, bits) { block[2 * (i)] = (bits).x; block[2 * (i) + 1] = (bits).y; }

//: quads
// Elements 4q to 4q + 3, as a uvec4 of low words and one of high words. Blocks of 4- and 8-byte elements hold uvec4s.
#define READ_QUAD_1(get, q, low, high) { low = uvec4(get(q)) >> uvec4(0, 8, 16, 24); }
#define READ_QUAD_2(get, q, low, high) { \
  low = uvec2(get(2 * (q)), get(2 * (q) + 1)).xxyy >> uvec4(0, 16, 0, 16); \
}
#define READ_QUAD_4(get, q, low, high) { low = get(q); }
#define READ_QUAD_8(get, q, low, high) { \
  uvec4 front = get(2 * (q)), back = get(2 * (q) + 1); \
  low = uvec4(front.xz, back.xz); \
  high = uvec4(front.yw, back.yw); \
}

uint pack_1(uvec4 x) { return (x.x & 0xffu) | (x.y & 0xffu) << 8 | (x.z & 0xffu) << 16 | x.w << 24; }
uint pack_2(uvec2 x) { return (x.x & 0xffffu) | x.y << 16; }

// Only the elements that `wanted`, a bvec4, marks are written.
#define WRITE_PACKED(word, mask, value) { if ((mask) == ~0u) word = value; else WRITE_PART(word, mask, value) }
#define WRITE_QUAD_1(block, q, low, high, wanted) WRITE_PACKED(block[q], pack_1(uvec4(wanted) * 0xffu), pack_1(low))
#define WRITE_QUAD_2(block, q, low, high, wanted) { \
  WRITE_PACKED(block[2 * (q)], pack_2(uvec2(wanted.xy) * 0xffffu), pack_2(low.xy)) \
  WRITE_PACKED(block[2 * (q) + 1], pack_2(uvec2(wanted.zw) * 0xffffu), pack_2(low.zw)) \
}
#define WRITE_QUAD_4(block, q, low, high, wanted) { \
  if (VECTOR_STORES && all(wanted)) { \
    block[q] = low; \
  } else { \
    if (wanted.x) block[q].x = low.x; \
    if (wanted.y) block[q].y = low.y; \
    if (wanted.z) block[q].z = low.z; \
    if (wanted.w) block[q].w = low.w; \
  } \
}
#define WRITE_QUAD_8(block, q, low, high, wanted) { \
  uvec4 front = uvec4(low.x, high.x, low.y, high.y), back = uvec4(low.z, high.z, low.w, high.w); \
  if (VECTOR_STORES && all(wanted)) { \
    block[2 * (q)] = front; \
    block[2 * (q) + 1] = back; \
  } else { \
    if (wanted.x) block[2 * (q)].xy = front.xy; \
    if (wanted.y) block[2 * (q)].zw = front.zw; \
    if (wanted.z) block[2 * (q) + 1].xy = back.xy; \
    if (wanted.w) block[2 * (q) + 1].zw = back.zw; \
  } \
}
