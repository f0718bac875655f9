include engine/gl/prelude.mk
