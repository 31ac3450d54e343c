guest_rig = files('guest_rig.cpp')

# `run` compiles this itself, for each boot's SM LID. The target is there for the linter.
shared_module('roce-address', 'roce_address.c', c_args: '-DSM_LID=1', dependencies: dl, build_by_default: false)
