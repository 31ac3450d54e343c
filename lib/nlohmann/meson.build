# Before version 3.11, the JSON library may be installed as one header, without that of forward declarations.
configure_file(output: 'json_fwd.hpp', command: ['echo', '#include <nlohmann/json.hpp>'], capture: true)
