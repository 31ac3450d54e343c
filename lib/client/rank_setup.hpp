// What `sacache run` and the module in preload/rank agree on.
#pragma once

namespace sacache {

// Under the library directory.
inline constexpr char rank_setup_module[] = "/sacache/audit/rank-setup.so";

// The variables that Open MPI 4 passes to all ranks: the user's own list, and that of the -x lines in tune files.
inline constexpr char openmpi_env_list[] = "OMPI_MCA_mca_base_env_list";
inline constexpr char openmpi_tune_list[] = "OMPI_MCA_mca_base_env_list_internal";

} // namespace sacache
