# `make gl-stats` shows what AMD's compiler makes of the main shaders. It needs no GPU: Mesa's shim fakes one.

RADEON = $(BUILD)/radeonsi
RADEON_PACKAGES = mesa-libgallium libegl-mesa0 libgbm1 libgl1-mesa-dri mesa-drm-shim libdrm2 libdrm-amdgpu1 libdrm-intel1
RADEON_APT = apt-get -qq -o Dir::Etc::SourceList="$$PWD/sources.list" -o Dir::Etc::SourceParts=- \
  -o Dir::State::Lists="$$PWD/lists" -o Dir::Cache="$$PWD"
RADEON_CHIP ?= navi21

# Debian 12 has the shim only in its backports, from the mirror that apt already uses. The system's Mesa is left alone.
$(RADEON)/libraries.ok:
	@mkdir -p $(RADEON)/apt/lists/partial
	@mirror=$$(apt-get indextargets --no-release-info --format '$$(REPO_URI)' 'Release: bookworm' | head -n 1); \
	  [ -n "$$mirror" ] || { echo 'make gl-stats needs Debian 12' >&2; exit 1; }; \
	  echo "deb $$mirror bookworm-backports main" >$(RADEON)/apt/sources.list
	cd $(RADEON)/apt && $(RADEON_APT) update && $(RADEON_APT) -t bookworm-backports download $(RADEON_PACKAGES)
	for package in $(RADEON)/apt/*.deb; do dpkg-deb -x "$$package" $(RADEON)/root || exit; done
	@rm -rf $(RADEON)/apt && touch $@

gl-stats: $(RADEON)/libraries.ok
	@$(MAKE) --no-print-directory parallel
	@$(RUN_LUA) tools/gl_stats.lua "$$(dirname $(abspath $(RADEON))/root/usr/lib/*/libamdgpu_noop_drm_shim.so)" $(RADEON_CHIP)

.PHONY: gl-stats
