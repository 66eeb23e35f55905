lockfileVersion: '9.0'

importers:
  .:
    dependencies:
      alias:
        specifier: npm:real@^2
        version: real@2.0.0

packages:
  '@team/lib@1.0.0':
    resolution: {integrity: sha512-H0D8ktokFpR1CXnubPWC8tXX0o4YM13gWrxU0FYOD1MChgxlK/CNVgJSql50IQVG82n7u86MEs/HlXsmUv6adQ==}
  own@file:own:
    resolution: {directory: own, type: directory}
  real@2.0.0:
    resolution: {integrity: sha512-Umd2iCLuYk1I/OFexcp5y9YCy39MIVelFlVpkfIu+Me173sY0f9BxZNw77CFhlHUSpNsEbexRMSP4E3zxqPo2g==}

snapshots:
  '@team/lib@1.0.0(real@2.0.0)': {}
