# What `meson install --no-rebuild` needs.
installed_targets = [stage, table_guard, get_variable('command_page', [])]

# compatibility and kernel need cm, and chaos and demo need ibacm.
subdir('api')
subdir('cm')
subdir('command')
subdir('compatibility')
subdir('faults')
subdir('freshness')
subdir('hosts')
subdir('ibacm')
subdir('chaos')
subdir('demo')
subdir('kernel')
subdir('multicast')
subdir('paths')
subdir('policy')
subdir('relay')
subdir('rigs')
subdir('scripts')
subdir('switch')
subdir('trust')
subdir('warm')
