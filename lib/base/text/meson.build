# It throws and allocates, so libsacache must not link it.
text_library = static_library('text', 'text.cpp', 'text_file.cpp', dependencies: [base, fmt], kwargs: library_options)
text = declare_dependency(link_with: text_library, dependencies: [base, fmt])
