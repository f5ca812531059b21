project('fccp', 'cpp', license: 'BSD-3-Clause')

fccp_dep = declare_dependency(include_directories: include_directories('.', is_system: true))
