add_subdirectory(cache)
add_subdirectory(daemon)
add_subdirectory(service)
add_subdirectory(worker)
