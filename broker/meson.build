subdir('store')
