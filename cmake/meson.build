# The files that CMake's find_package reads. Their paths are relative, so an installed tree may be moved.
package_dir = get_option('prefix') / get_option('datadir') / 'cmake' / 'winopool'
package = {
  'version': meson.project_version(),
  'includedir': import('fs').relative_to(get_option('prefix') / get_option('includedir'), package_dir),
}

foreach file : ['winopoolConfig.cmake', 'winopoolConfigVersion.cmake']
  configure_file(
    input: file + '.in',
    output: file,
    configuration: package,
    format: 'cmake@',
    install_dir: package_dir,
  )
endforeach
