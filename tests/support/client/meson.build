# One client, linked with plain libibumad, with libsacache alone, and with the CM plug-in.
client_parts = {}
foreach part : ['main', 'umad_commands']
  client_parts += {part: static_library('client-' + part, part + '.cpp',
    include_directories: test_includes, override_options: quick_build)}
endforeach

# Tests know these names from rules and listings.
umad_client = executable('umad-client', link_whole: [client_parts['main'], client_parts['umad_commands']],
  dependencies: [ibumad, test_support])
api_client = executable('api-client', 'api_commands.cpp', link_whole: client_parts['main'],
  dependencies: [sacache_api, test_support], override_options: quick_build)
cm_rank = executable('cm-rank', 'cm_commands.cpp', link_whole: [client_parts['main'], client_parts['umad_commands']],
  dependencies: [sacache_cm, ibumad, test_support], override_options: quick_build)
