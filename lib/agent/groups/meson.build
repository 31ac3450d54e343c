agent_groups = declare_dependency(
  link_with: static_library('agent_groups',
    'facts.cpp',
    'groups.cpp',
    'holders.cpp',
    'journal.cpp',
    'journal_format.cpp',
    'ledger.cpp',
    'ledger_exchanges.cpp',
    'ledger_requests.cpp',
    'listing.cpp',
    dependencies: agent_core),
  dependencies: agent_core)
agent_services += agent_groups
