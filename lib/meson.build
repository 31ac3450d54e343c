# For code that may end up in a shared library.
library_options = {'gnu_symbol_visibility': 'inlineshidden', 'pic': true}

# For code that runs inside other people's programs, where errors are values.
client_args = ['-fno-exceptions', '-fno-plt', '-ffunction-sections', '-fdata-sections']
# UBSan's check of virtual calls needs descriptors of its own, which a program may not have to spare.
rtti_args = sanitized ? '-fno-sanitize=vptr' : '-fno-rtti'
client_args += rtti_args
client_options = library_options + {'cpp_args': client_args}

# A shared library of such code needs only libc, and is never unloaded, since its threads outlive a dlclose.
client_link_args = ['-Wl,--gc-sections', '-Wl,-z,nodelete']
client_runtime_sources = []
if not sanitized
  client_link_args += ['-static-libstdc++', '-static-libgcc']
  client_runtime_sources += files('../preload/allocation.cpp')
endif

# A folder includes only those before it. scripts/lint reads the order from here.
subdir('base')
subdir('base/text')
subdir('mad')
subdir('qos')
subdir('netlink')
subdir('umad')
subdir('table')
subdir('proto')
subdir('client')
subdir('switch')
subdir('api')
subdir('rdmacm')
subdir('ibacm')
subdir('cm')
subdir('publish')
subdir('agent')
