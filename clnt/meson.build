library_sources += files('client.cc', 'driver.cc', 'link.cc')
