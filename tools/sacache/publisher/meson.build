if not has_published
  publisher_library = static_library('publisher', 'left_out.cpp', include_directories: command_includes,
    dependencies: agent)
  subdir_done()
endif

# Never built. It shows clang-tidy the files that only a build without published tables has.
static_library('without-published', 'left_out.cpp', '../../../lib/agent/published/no_downloader.cpp',
  include_directories: command_includes, dependencies: agent, build_by_default: false)

# A part of the command, in a translation unit of its own.
publisher_library = static_library('publisher',
  '../commands/publish.cpp',
  'change_watch.cpp',
  'publisher.cpp',
  'sa_port.cpp',
  'settings.cpp',
  'status.cpp',
  include_directories: command_includes,
  dependencies: [agent, publish_pass])
