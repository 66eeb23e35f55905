version: 1
metadata:
  platforms:
  - linux-64
package:
- name: lib-x
  version: '1.2'
  manager: conda
  platform: linux-64
  dependencies: {}
  url: https://conda.example.test/tools/linux-64/lib-x-1.2-h1_0.conda
  hash:
    sha256: ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb
- name: lib
  version: '1.0'
  manager: pip
  platform: linux-64
  dependencies: {}
  url: https://pypi.example.test/files/lib-1.0-py3-none-any.whl
  hash:
    sha256: 2e7d2c03a9507ae265ecf5b5356885a53393a2029d241394997265a1a25aefc6
