# Tools that Debian lacks come from conda-forge, on first use, into a folder that `make clean` keeps.

CONDA_TOOLS = .tools

# $(call conda_create,NAME,PACKAGES,VARIABLE): VARIABLE is how a user without micromamba supplies their own copy.
define conda_create
@command -v micromamba > /dev/null || { echo "vgpu: install micromamba, or install $(2) and set $(3)" >&2; exit 1; }
@echo "vgpu: installing from conda-forge into $(CONDA_TOOLS)/$(1): $(2)"
@micromamba create --quiet --yes --prefix '$(CURDIR)/$(CONDA_TOOLS)/$(1)' --channel conda-forge $(2)
endef
