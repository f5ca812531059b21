project('eigen', 'cpp', version: '5.0.1', license: 'MPL-2.0')

eigen_dep = declare_dependency(include_directories: include_directories('.', is_system: true))
